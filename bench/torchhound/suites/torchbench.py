"""A TorchBench checkout as a suite. Its files are read here, and imported only by workers."""

import hashlib
import os
from pathlib import Path

from torchhound.base.errors import TorchhoundError
from torchhound.base.ids import digest
from torchhound.records.jobs import Selection
from torchhound.records.results import Case
from torchhound.suites.imports import packages_imported
from torchhound.suites.selecting import select

ADAPTER = Path(__file__).with_name("torchbench_cases.py")
_TESTS = ("train", "eval")
_ALWAYS_NEEDED = ("numpy", "psutil", "PyYAML")
_NEEDED_IF_IMPORTED = ("torchvision", "torchaudio")


def is_checkout(path: Path) -> bool:
    return (path / "torchbenchmark" / "models").is_dir()


def suite_source(checkout: Path) -> bytes:
    """A suite file for the checkout's models. A definition covers the model's folder and the shared code."""
    shared = _digest_of_code(checkout / "torchbenchmark" / "util")
    table = []
    for model, folder in _models(checkout).items():
        own = _digest_of_code(folder)
        for test in _TESTS:
            case = _case(model, test)
            options = {"tags": case.tags, "definition": digest(shared, own, test)}
            table.append((case.name, model, test, options))
    return ADAPTER.read_bytes() + f"\n\nregister({str(checkout)!a}, {table!a})\n".encode()


def requirements(checkout: Path, selection: Selection) -> list[str]:
    """The packages that the selected models need."""
    cases = [(_case(model, test), folder) for model, folder in _models(checkout).items() for test in _TESTS]
    names = {case.name for case in select([case for case, _ in cases], selection)}
    imported = packages_imported(sorted({folder for case, folder in cases if case.name in names}), checkout)
    return [*_ALWAYS_NEEDED, *(package for package in _NEEDED_IF_IMPORTED if package in imported)]


def _case(model: str, test: str) -> Case:
    return Case(f"test_{test}[{model}-eager]", tags=(test, "eager"))


def _models(checkout: Path) -> dict[str, Path]:
    folders = sorted(file.parent for file in checkout.glob("torchbenchmark/models/*/__init__.py"))
    if not folders:
        raise TorchhoundError(f"The TorchBench checkout {checkout} has no model.")
    return {folder.name: folder for folder in folders if folder.name != "fb"}  # Meta's private models


def _digest_of_code(folder: Path) -> str:
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]  # downloads are in .data
        found += [Path(parent, name) for name in names if name.endswith(".py") or name == "metadata.yaml"]
    hasher = hashlib.sha256()
    for path in filter(Path.is_file, sorted(found)):
        hasher.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return hasher.hexdigest()
