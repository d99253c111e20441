"""Which failures are bad input. Airflow tries any other again."""

import pynvml
import pytest

from torchhound.base.errors import InputError, TorchhoundError
from torchhound.comparisons.mistakes import failed_install_as_mistake
from torchhound.measure.gpu import NoGpuError, find_gpu
from torchhound.records.build import Build, InstallError


@pytest.mark.parametrize(
    ("output", "is_bad_input"),
    [
        ("A path dependency is incompatible with the current platform", True),
        ("Caused by: client error (Connect) Caused by: dns error", False),
        ("Caused by: No space left on device (os error 28)", False),
    ],
)
def test_an_install_that_meets_an_outage_is_not_bad_input(output, is_bad_input):
    with pytest.raises(TorchhoundError) as raised, failed_install_as_mistake():
        raise InstallError(Build(name="fix"), f"Cannot install fix: {output}")

    assert isinstance(raised.value, InputError) == is_bad_input


def test_a_driver_that_is_not_loaded_is_not_bad_input(monkeypatch):
    def fail():
        raise pynvml.NVMLError(pynvml.NVML_ERROR_DRIVER_NOT_LOADED)

    monkeypatch.setattr(pynvml, "nvmlInit", fail)
    with pytest.raises(NoGpuError) as raised:
        find_gpu("cuda")

    assert not isinstance(raised.value, InputError)
