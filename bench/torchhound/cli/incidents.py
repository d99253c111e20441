"""`torchhound incidents`"""

import datetime as dt
import getpass
import os
import sys
from typing import Annotated

import typer

from torchhound.base.errors import TorchhoundError
from torchhound.cli.bisect import show_result
from torchhound.cli.opening import require_store, store_for, workspace_for
from torchhound.cli.options import BaseOption, FormatOption, StoreOption
from torchhound.cli.output import SIGNAL, progress, say, show
from torchhound.report.text import plain
from torchhound.store import Store

incidents = typer.Typer(rich_markup_mode=None)

IncidentArgument = Annotated[str, typer.Argument(metavar="ID", help="An incident's id, or the start of it.")]


def _warn(message: str) -> None:
    print(plain(f"torchhound: warning: {message}").plain, file=sys.stderr)


def _user() -> str:
    """The login name. A container may run under a number that has none."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return f"uid {os.getuid()}"


@incidents.callback(invoke_without_command=True)
def _default(context: typer.Context, store: StoreOption = None, format: FormatOption = "text") -> None:
    """List incidents. Show, bisect or accept one, check a fix for it, or mute a case."""
    if context.invoked_subcommand is None:
        list_incidents(store, format)
    else:  # these options may also come before the subcommand
        context.default_map = {context.invoked_subcommand: {"store": store, "format": format}}


@incidents.command("list")
def list_incidents(store: StoreOption = None, format: FormatOption = "text") -> None:
    """List the open incidents, then the closed ones, newest first. Also list the muted cases."""
    from torchhound.incidents.decisions import mutes_in_force
    from torchhound.incidents.lost import read_checked_incidents
    from torchhound.report.incidents import incidents_document, incidents_json, read_statuses
    from torchhound.store.verdicts import summaries

    require_store(store)
    opened = store_for(store)
    if not any(summaries(opened)):
        _warn(f"The store {opened.location} holds no night, so nothing has been checked.")
    with progress():
        statuses = read_statuses(opened, read_checked_incidents(opened))
        mutes = mutes_in_force(opened)
    show(format, incidents_document(statuses, mutes), incidents_json(statuses, mutes))


@incidents.command("show")
def show_incident(
    incident: IncidentArgument, store: StoreOption = None, format: FormatOption = "text"
) -> None:
    """Show an incident's signals, its culprit, the fixes that have been checked, and who acted on it."""
    from torchhound.incidents.decisions import find_incident
    from torchhound.incidents.records import all_mutes
    from torchhound.report.incidents import incident_json, read_status, status_document

    require_store(store)
    opened = store_for(store)
    with progress():
        status = read_status(opened, find_incident(opened, incident))
        mutes = all_mutes(opened)
    show(format, status_document(status, mutes), incident_json(status))


@incidents.command("bisect")
def bisect_incident(
    incident: IncidentArgument, store: StoreOption = None, format: FormatOption = "text"
) -> None:
    """Bisect an open incident that has no answer yet, in this process. Exits with 1 on a culprit.

    It resumes a bisection that was interrupted, and tries again after one that named no commit. If the
    incident has its answer, it prints that and measures nothing.
    """
    from torchhound.incidents.decisions import find_incident
    from torchhound.nights.incident_commands import bisect_here
    from torchhound.notify.pending import publish

    workspace = workspace_for(store)
    with progress():
        result = bisect_here(workspace, publish, find_incident(workspace.store, incident), _user())
    show_result(format, result)
    if result.culprits:
        raise typer.Exit(SIGNAL)


@incidents.command()
def check(
    incident: IncidentArgument,
    build: Annotated[str, typer.Argument(metavar="BUILD", help="The proposed fix, written as for `ab`.")],
    base: BaseOption = None,
    store: StoreOption = None,
    format: FormatOption = "text",
) -> None:
    """Measure a proposed fix beside an incident's good and bad builds. Exits with 1 unless it fixes it.

    The result is recorded on the incident, which stays open until a night shows that it has recovered.
    """
    from pydantic_core import to_jsonable_python

    from torchhound.incidents.decisions import find_incident
    from torchhound.nights.incident_commands import check_here
    from torchhound.notify.pending import publish
    from torchhound.report.checks import check_document

    workspace = workspace_for(store)
    with progress():
        found = find_incident(workspace.store, incident)
        done = check_here(workspace, publish, found, build, base, _user())
    show(format, check_document(done), {"incident": found.id, **to_jsonable_python(done)})
    if done.outcome == "inconclusive":
        first = next(each for each in done.signals if each.outcome == "inconclusive")
        raise TorchhoundError(f"Cannot tell whether this build fixes {first.case}: {first.detail}.")
    if done.outcome != "fixed":
        raise typer.Exit(SIGNAL)


@incidents.command()
def accept(
    incident: IncidentArgument,
    reason: Annotated[str, typer.Option(help="Why the change is intended.")],
    store: StoreOption = None,
) -> None:
    """Accept an intended slowdown. Later nights compare its cases with the newest build, not older ones."""
    from torchhound.incidents import decisions

    opened = store_for(store)
    with progress():
        found = decisions.find_incident(opened, incident)
        baseline = decisions.accept(opened, found, reason, _user()).baseline
    print(f"Incident {found.id} is accepted. Its series now start from nightly:{baseline}.")


@incidents.command()
def mute(
    case: Annotated[str, typer.Argument(help="A case's name, or a pattern such as 'attention_*'.")],
    until: Annotated[
        str, typer.Option(metavar="YYYY-MM-DD", help="The last muted night. A past date ends the mute.")
    ],
    reason: Annotated[str, typer.Option(help="Why the case is muted.")] = "",
    store: StoreOption = None,
) -> None:
    """Open no incident for a case until a date. If it is still slow after that, an incident opens."""
    from torchhound.builds.resolve import parse_night
    from torchhound.incidents import decisions
    from torchhound.records.metrics import matches

    opened, name = store_for(store), case.strip()
    decisions.mute(opened, name, parse_night(until.strip()), reason, _user())
    if not any(matches(known, name) for known in _newest_cases(opened)):
        _warn(f"No case of the newest nights in {opened.location} matches {name}.")
    say(_muted_until(opened, name) or f"{name} is not muted, since {until.strip()} is past.")


@incidents.command()
def unmute(
    case: Annotated[str, typer.Argument(help="The name or pattern that was muted.")],
    store: StoreOption = None,
) -> None:
    """End a mute today, so that the case can open an incident again."""
    from torchhound.incidents import decisions

    opened, name = store_for(store), case.strip()
    decisions.unmute(opened, name, _user())
    say(_muted_until(opened, name) or f"{name} is not muted.")


def _muted_until(store: Store, name: str) -> str:
    """A sentence on the longest mute that covers the name. Empty if there is none."""
    from torchhound.incidents.decisions import mutes_in_force

    if longest := max(mutes_in_force(store, [name]), key=lambda each: each.until, default=None):
        by = "" if longest.case == name else f", by the mute of {longest.case}"
        return f"{name} is muted until {longest.until}{by}."
    return ""


def _newest_cases(store: Store) -> set[str]:
    from torchhound.store.verdicts import read_verdicts, summaries

    newest = {target: night for _, target, night in summaries(store)}
    week = dt.timedelta(days=7)
    return {
        row.verdict.case
        for target, night in newest.items()
        for row in read_verdicts(store, target, night - week, night)
    }
