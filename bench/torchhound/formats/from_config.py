"""Translates the tests in TorchBench's regression YAML into case names and a device."""

import re
from collections.abc import Iterator
from pathlib import Path

from torchhound.base.errors import TorchhoundError
from torchhound.formats.regression import Config

_FOLDERS = {"torchvision": "vision", "torchaudio": "audio", "torchdata": "data", "torchbench": "benchmark"}
_SPELLINGS = (
    re.compile(r"test_(?P<test>train|eval)\[(?P<model>.+)-(?P<device>[a-z]+)-(?P<mode>eager|jit)\]"),
    re.compile(r"model=(?P<model>[^,]+), test=(?P<test>\w+), device=(?P<device>\w+),.*"),
    re.compile(r"(?P<model>.+)-(?P<test>train|eval)(?:-(?P<mode>eager|jit))?"),
)


def checkout_in(folder: Path, project: str) -> Path:
    """Where TorchBench keeps a project under its `--torch-repos-path`."""
    return folder / _FOLDERS.get(project, project)


def case_names(config: Config, device: str) -> tuple[str, ...] | None:
    """Every name that a suite might give to the config's tests. None means the whole suite."""
    return tuple(dict.fromkeys(name for case in config.cases for name in _names(case, device))) or None


def device_of(config: Config) -> str:
    devices = {_parts(case).get("device") or "cpu" for case in config.cases}
    if len(devices) > 1:
        named = " and ".join(sorted(devices))
        raise TorchhoundError(f"The config has tests on {named}. Choose with --device.")
    return devices.pop() if devices else "cpu"


def _names(case: str, device: str) -> Iterator[str]:
    yield case
    if parts := _parts(case):
        test, mode = f"test_{parts['test']}[{parts['model']}", parts.get("mode") or "eager"
        yield f"{test}-{device.partition(':')[0]}-{mode}]"
        yield f"{test}-{'script' if mode == 'jit' else mode}]"


def _parts(case: str) -> dict[str, str]:
    return next((found.groupdict() for each in _SPELLINGS if (found := each.fullmatch(case))), {})
