"""Explains why two builds differ: the operators that changed, or what differs between two wheels."""

import logging
import zipfile
from collections.abc import Mapping
from pathlib import Path

from torchhound.base.ids import digest
from torchhound.base.wording import counted, package_changes
from torchhound.bisection.samplers import Arms, SuiteSampler
from torchhound.bisection.state import Signal, key
from torchhound.builds.workspace import Workspace
from torchhound.measure.experiment import open_runner
from torchhound.records.bisection import Difference, Operator, OperatorCost
from torchhound.records.build import Build

log = logging.getLogger(__name__)

_MOST_OPERATORS = 6
# An operator that is called as often as before is shown only if its change is this share of the largest.
_LEAST_SHARE = 0.1
_MOST_FILES = 5
_HEADERS = ("Requires-Dist:", "Requires-Python:", "Tag:", "Generator:")

Profile = Mapping[str, Mapping[str, float]]


def operators(
    arms: Arms, signal: Signal, sampler: SuiteSampler
) -> tuple[tuple[Operator, ...], tuple[str, ...]]:
    """The operators that changed most, and where the traces are. Both are empty with no profiler."""
    log.info("Profiling %s", signal.case)
    job, journal, workspace = sampler.job(*arms, "profile"), sampler.journal, sampler.workspace
    with open_runner(job, workspace) as (runner, _), workspace.cache.scratch() as scratch:
        paths = scratch / "control.json", scratch / "treatment.json"
        of_set_up = signal.metric in ("host_memory", "device_memory", "first_call")
        profiles = runner.profile(sampler.case(runner, signal.case), paths, of_set_up)
        if profiles is None:
            return (), ()
        keys = [key(journal.id, f"traces/{digest(job.id, signal.case)}-{path.name}") for path in paths]
        for name, path in zip(keys, paths, strict=True):
            workspace.store.create(name, path)
    changed = most_changed(profiles[0], profiles[1], by_memory=signal.kind == "memory")
    return changed, tuple(f"{workspace.store.location}/{name}" for name in keys)


def most_changed(control: Profile, treatment: Profile, by_memory: bool) -> tuple[Operator, ...]:
    rows = [
        Operator(
            name=name,
            control=OperatorCost(**control.get(name, {})),
            treatment=OperatorCost(**treatment.get(name, {})),
        )
        for name in sorted(control.keys() | treatment.keys())
    ]

    def growth(row: Operator) -> float:
        old, new = row.control, row.treatment
        return new.bytes - old.bytes if by_memory else new.seconds - old.seconds

    least = _LEAST_SHARE * max((abs(growth(row)) for row in rows), default=0)
    moved = [row for row in rows if abs(growth(row)) > least or row.control.count != row.treatment.count]
    largest = sorted(moved, key=lambda row: -abs(growth(row)))[:_MOST_OPERATORS]
    return tuple(sorted(largest, key=lambda row: -growth(row)))


def difference(control: Build, treatment: Build, workspace: Workspace) -> Difference:
    """How the dependencies and the wheels of two locked builds differ."""
    paths = [workspace.wheels.path(build.wheel) for build in (control, treatment) if build.wheel]
    return Difference(
        control=control,
        treatment=treatment,
        dependencies=tuple(package_changes(control.labels, treatment.labels)),
        packaging=tuple(_packaging(*paths)) if len(paths) == 2 else (),
    )


def _packaging(control: Path, treatment: Path) -> list[str]:
    (old_files, old_headers), (new_files, new_headers) = _contents(control), _contents(treatment)
    files = {
        "added": new_files.keys() - old_files.keys(),
        "removed": old_files.keys() - new_files.keys(),
        "changed": {
            name for name, checksum in old_files.items() if new_files.get(name, checksum) != checksum
        },
    }
    return [
        *(f"- {header}" for header in sorted(old_headers - new_headers)),
        *(f"+ {header}" for header in sorted(new_headers - old_headers)),
        *(f"{counted(len(names), 'file')} {verb}: {_some(names)}" for verb, names in files.items() if names),
    ]


def _contents(wheel: Path) -> tuple[dict[str, int], set[str]]:
    """Each file's checksum, and the headers that affect what is installed."""
    with zipfile.ZipFile(wheel) as archive:
        files = {item.filename: item.CRC for item in archive.infolist() if ".dist-info/" not in item.filename}
        described = [name for name in archive.namelist() if name.endswith(("-info/METADATA", "-info/WHEEL"))]
        lines = [
            line for name in described for line in archive.read(name).decode(errors="replace").splitlines()
        ]
    return files, {line for line in lines if line.startswith(_HEADERS)}


def _some(names: set[str]) -> str:
    """The first few names. Python files come last, because the source has been ruled out as the cause."""
    ordered = sorted(names, key=lambda name: (name.endswith(".py"), name))
    return ", ".join(ordered[:_MOST_FILES]) + (", …" if len(ordered) > _MOST_FILES else "")
