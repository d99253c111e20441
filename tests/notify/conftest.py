from tests.nights import conftest

nights = conftest.nights
