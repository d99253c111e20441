"""Explains why two builds differ: a culprit's profile, or what differs between two wheels."""

import zipfile
from contextlib import suppress
from pathlib import Path

from torchhound.base.errors import TorchhoundError
from torchhound.base.wording import counted, package_changes
from torchhound.bisection.findings import Finding
from torchhound.bisection.samplers import SuiteSampler
from torchhound.bisection.state import Signal, key
from torchhound.builds.commits import Repo
from torchhound.builds.workspace import Workspace
from torchhound.explanations.explain import explain, trace_paths
from torchhound.explanations.native import with_native_edits
from torchhound.records.bisection import Difference
from torchhound.records.build import Build

_MOST_FILES = 5
_HEADERS = ("Requires-Dist:", "Requires-Python:", "Tag:", "Generator:")


def explain_culprit(
    finding: Finding, signal: Signal, sampler: SuiteSampler, repo: Repo | None
) -> dict[str, object]:
    """The fields of a culprit that say why it is worse. Only a case that uses torch has traces."""
    job, journal, workspace = sampler.job(*finding.arms, "profile"), sampler.journal, sampler.workspace
    with workspace.cache.scratch() as scratch:
        (found,) = explain(job, workspace, [(sampler.known_case(signal.case), signal.metric)], scratch)
        paths = trace_paths(scratch, signal.case)
        traces = {key(journal.id, f"traces/{job.id}-{path.name}"): path for path in paths}
        traces = traces if all(path.exists() for path in paths) else {}
        for name, path in traces.items():
            workspace.store.create(name, path)
    if repo and finding.before:
        with suppress(TorchhoundError):
            found = with_native_edits(found, repo, finding.before, finding.commits[-1])
    stored = tuple(f"{workspace.store.location}/{name}" for name in traces)
    return {"explanation": found, "operators": found.operators, "traces": stored}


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
