import pytest

from tests.nights.simulated import Nights
from torchhound.builds.workspace import Workspace


@pytest.fixture
def nights(index, monkeypatch):
    """Simulated nights at the default floors, with one quiet case beside those given."""
    monkeypatch.delenv("TORCHHOUND_JUDGING__LIMITS")
    monkeypatch.delenv("TORCHHOUND_JUDGING__MIN_PAIRS")

    def make(noise=None, seed=0, **cases):
        return Nights(Workspace(), index, {"calm": lambda night: 1, **cases}, noise, seed)

    return make
