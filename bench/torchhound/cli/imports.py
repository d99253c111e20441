"""`torchhound import`"""

import datetime as dt
import logging
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from torchhound.base.errors import TorchhoundError
from torchhound.base.wording import counted
from torchhound.cli.opening import settings_for
from torchhound.cli.options import StoreOption
from torchhound.cli.output import progress, say
from torchhound.store import open_store

if TYPE_CHECKING:
    from torchhound.formats.importing import Imported
    from torchhound.records.runs import ToolRun

log = logging.getLogger(__name__)

_OUTCOMES = {
    "new": "{measurements} of {time}",
    "known": "already there",
    "completed": "already there, and now stored with all that the file says",
    "moved": "moved to {time}",
    "repaired": "repaired, with {measurements} of {time}",
}
_OUTCOMES_IN_FOLDER = {"known": "already there", "completed": "updated"}


def import_files(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="Result files of other tools, or asv's results folder."),
    ],
    date: Annotated[
        dt.datetime | None,
        typer.Option(
            metavar="YYYY-MM-DD", help="The date of runs that have none. Import again to correct it."
        ),
    ] = None,
    repo: Annotated[
        str | None,
        typer.Option(metavar="PATH|URL", help="For asv: the repository whose history orders the commits."),
    ] = None,
    store: StoreOption = None,
) -> None:
    """Add other tools' results to the store, for the pages, `changes` and `export`.

    It reads what `compare` reads. If a file that you name cannot be read, none is imported. Importing a file
    again changes nothing, except that it repairs its run if that is damaged.
    """
    from torchhound.formats.asv_folder import result_files
    from torchhound.formats.recognize import night_of, read_runs, time_in_name

    folders = {path: result_files(path) for path in files if path.is_dir()}
    named = (file for file in files if file not in folders)
    runs = [(file, run) for file in named for run in read_runs(file, pool_repeats=False) if run.measurements]

    from torchhound.builds.cache import Cache
    from torchhound.builds.commits import Repo
    from torchhound.formats import asv
    from torchhound.formats.asv_folder import commit_times, nearby_commit_times
    from torchhound.formats.imported_summary import update_summary
    from torchhound.formats.importing import Importer

    settings = settings_for(store)
    opened, clones = open_store(settings.store_location), Cache(settings.cache)
    with progress():
        given_times = commit_times(Repo(repo, clones)) if repo else None
    nearby_times = cache(partial(nearby_commit_times, cache=clones))
    importer, outcomes, unordered = Importer(opened), Counter[str](), set[str | None]()

    def add(file: Path, run: "ToolRun") -> "Imported":
        # A treatment goes one second after its control, since both may be given the same time.
        later = dt.timedelta(seconds=run.is_treatment)
        guessed = (time_in_name(file) or night_of(run) or _last_change(file)) + later
        in_history = None
        if run.tool == asv.TOOL:
            in_history = (given_times or nearby_times(file.resolve().parents[1])).get(run.commit or "")
        done = importer.add(run, file.name, date and date.replace(tzinfo=dt.UTC) + later, guessed, in_history)
        if run.tool == asv.TOOL and not in_history and done.outcome == "new":
            unordered.add(run.commit)
        outcomes[done.outcome] += 1
        return done

    try:
        for file, run in runs:
            with progress():
                done = add(file, run)
            is_guessed = done.time == _last_change(file) + dt.timedelta(seconds=run.is_treatment)
            time = f"{done.time:%Y-%m-%d %H:%M}" + (", the file's last change" if is_guessed else "")
            measurements = counted(len(run.measurements), "measurement")
            say(f"{done.id}  {file}: {_OUTCOMES[done.outcome].format(measurements=measurements, time=time)}")
        for folder, paths in folders.items():
            _import_folder(folder, paths, add)
    finally:  # the runs before an error are stored, so the pages must show them
        with progress():
            update_summary(opened)
    if unordered:
        where = f"{repo} lacks" if repo else "No repository nearby has"
        with progress():
            log.warning(
                "%s %s, so only their dates order them. After a rebase that order may be wrong. To correct "
                "it, import again with the project's whole history as --repo.",
                where,
                f"{len(unordered)} of the commits",
            )
    say(f"Imported {counted(outcomes['new'], 'new run')} into {opened.location}.", "bold")


def _import_folder(folder: Path, files: list[Path], add: Callable[[Path, "ToolRun"], "Imported"]) -> None:
    """One file is in memory at a time. As in asv, a damaged file is named and left out."""
    from torchhound.formats.recognize import read_asv_file

    outcomes: defaultdict[str, Counter[str]] = defaultdict(Counter)
    left_out = []
    with progress():
        for number, file in enumerate(files, start=1):
            log.info("Reading file %d of %d", number, len(files), extra={"frequent": True})
            try:
                run = read_asv_file(file)
            except TorchhoundError as error:
                left_out.append(error)
                continue
            if run.measurements:
                outcome = add(file, run).outcome
                outcomes[f"{run.device} {run.subject}".strip()][
                    _OUTCOMES_IN_FOLDER.get(outcome, outcome)
                ] += 1
        if not outcomes:
            raise TorchhoundError(
                f"{folder} holds no result that can be read. {next(iter(left_out), '')}".strip()
            )
        for error_of_file in left_out:
            log.warning("Left out %s", error_of_file)
    for name, counts in sorted(outcomes.items()):
        tally = ", ".join(f"{count} {outcome}" for outcome, count in sorted(counts.items()))
        say(f"{name}: {counted(counts.total(), 'commit')} ({tally})")
    if left_out:
        say(f"Left out {counted(len(left_out), 'file')} of {folder} that cannot be read.", "yellow")


def _last_change(file: Path) -> dt.datetime:
    return dt.datetime.fromtimestamp(file.stat().st_mtime, dt.UTC)
