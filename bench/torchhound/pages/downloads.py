"""The files that pages offer to download: a culprit's profiler traces, and a job's copy of its suite."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

from torchhound.bisection.state import key, read_result
from torchhound.pages import paths
from torchhound.records.jobs import Job
from torchhound.store import Store
from torchhound.store.jobs import job_key, load_job
from torchhound.suites.shipping import stored_files

_TRACE = re.compile(r"traces/(\w[\w-]*)/(\w[\w.-]*)", re.ASCII)
_SUITE = re.compile(r"suites/(\w+)/suite\.(?:py|zip)", re.ASCII)


def suite_path(job: Job) -> str | None:
    """None for a built-in suite, which every installation has."""
    selection = job.selection
    if selection.source is None and not selection.adapter:
        return None
    return f"{paths.DOWNLOADS}suites/{job.id}/suite.{'zip' if selection.modules else 'py'}"


def trace_paths(store: Store) -> Iterator[str]:
    """The paths of the traces that culprits name, if the store still has them."""
    for bisection_id in store.folders("bisections/"):
        result = read_result(store, bisection_id)
        named = (trace for culprit in (result.culprits if result else ()) for trace in culprit.traces)
        for path in map(paths.trace_path, named):
            if _stored_trace(store, path.removeprefix(paths.DOWNLOADS)):
                yield path


def write_download(store: Store, path: str, file: Path) -> None:
    """`path` is relative to `paths.DOWNLOADS`. A trace can be too large to keep in memory."""
    if trace := _stored_trace(store, path):
        store.download(trace, file)
    elif (job := _job_with_suite(store, path)) is None:
        raise paths.NoPageError(f"The store has no file {path}.")
    elif path.endswith(".py"):
        file.write_bytes(*stored_files(job.selection).values())
    else:
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in stored_files(job.selection).items():
                archive.writestr(name, content)


def _is_stored(store: Store, where: str) -> bool:
    """Unlike `exists`, a listing tells a missing file from a missing bucket."""
    return where in store.keys(where)


def _stored_trace(store: Store, path: str) -> str | None:
    found = _TRACE.fullmatch(path)
    return trace if found and _is_stored(store, trace := key(found[1], f"traces/{found[2]}")) else None


def _job_with_suite(store: Store, path: str) -> Job | None:
    if not ((found := _SUITE.fullmatch(path)) and _is_stored(store, job_key(found[1]))):
        return None
    job = load_job(store, found[1])
    return job if suite_path(job) == paths.DOWNLOADS + path else None
