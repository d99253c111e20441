"""`torchhound incidents`"""

import datetime as dt
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from torchhound.base.errors import TorchhoundError
from torchhound.cli.bisect import show_result
from torchhound.cli.options import Format, FormatOption, StoreOption
from torchhound.cli.output import SIGNAL, progress, show, show_text
from torchhound.report.text import plain

if TYPE_CHECKING:
    from torchhound.builds.workspace import Workspace
    from torchhound.store import Store

incidents = typer.Typer(rich_markup_mode=None)


def _prefix(text: str) -> str:
    """An empty one, as from an unset shell variable, would match a store's only incident."""
    if not text.strip():
        raise TorchhoundError("The incident's id is empty. `torchhound incidents` lists them.")
    return text.lower()


IncidentArgument = Annotated[
    str, typer.Argument(metavar="ID", callback=_prefix, help="An incident's id, or the start of it.")
]


def _open(context: typer.Context, location: str | None) -> "Store":
    from torchhound.settings.loading import load_settings
    from torchhound.store import open_store

    return open_store(load_settings(location or context.obj["store"]).store_location)


def _workspace(context: typer.Context, location: str | None) -> "Workspace":
    from torchhound.builds.workspace import Workspace
    from torchhound.settings.loading import load_settings

    return Workspace(load_settings(location or context.obj["store"]))


def _format(context: typer.Context, own: Format) -> Format:
    """Options may also stand before the subcommand."""
    return Format(context.obj["format"]) if own is Format.text else own


def _warn(message: str) -> None:
    print(plain(f"torchhound: warning: {message}").plain, file=sys.stderr)


@incidents.callback(invoke_without_command=True)
def _default(context: typer.Context, store: StoreOption = None, format: FormatOption = Format.text) -> None:
    """List incidents. Show, bisect or accept one, check a fix for it, or mute a case."""
    context.obj = {"store": store, "format": format}
    if context.invoked_subcommand is None:
        list_incidents(context, store, format)


@incidents.command("list")
def list_incidents(
    context: typer.Context, store: StoreOption = None, format: FormatOption = Format.text
) -> None:
    """List incidents, the open and the newest first, and the mutes in force."""
    from torchhound.bisection.answers import read_answer
    from torchhound.incidents.lost import read_checked_incidents
    from torchhound.incidents.records import read_mutes
    from torchhound.report.incidents import incidents_json, incidents_markdown, incidents_text
    from torchhound.store.verdicts import summaries

    opened = _open(context, store)
    if not any(summaries(opened)):
        _warn(f"The store {opened.location} holds no night, so nothing has been checked.")
    with progress():
        found = read_checked_incidents(opened)
        ordered = sorted(found, key=lambda each: (each.state == "open", each.night), reverse=True)
        followed = [(incident, read_answer(opened, incident.bisections)) for incident in ordered]
        mutes = [mute for mute in read_mutes(opened) if mute.until >= dt.datetime.now(dt.UTC).date()]
    text, markdown = incidents_text(followed, mutes), incidents_markdown(followed, mutes)
    show(_format(context, format), text, markdown, incidents_json(followed, mutes))


@incidents.command("show")
def show_incident(
    context: typer.Context,
    incident: IncidentArgument,
    store: StoreOption = None,
    format: FormatOption = Format.text,
) -> None:
    """Show an incident's signals, its culprit, and the fixes that have been checked."""
    from torchhound.bisection.answers import read_answer
    from torchhound.incidents.decisions import find_incident
    from torchhound.report.incidents import incident_json, incident_markdown, incident_text

    opened = _open(context, store)
    with progress():
        found = find_incident(opened, incident)
        result = read_answer(opened, found.bisections)
    text, markdown = incident_text(found, result), incident_markdown(found, result)
    show(_format(context, format), text, markdown, incident_json(found, result))


@incidents.command("bisect")
def bisect_incident(
    context: typer.Context,
    incident: IncidentArgument,
    store: StoreOption = None,
    format: FormatOption = Format.text,
) -> None:
    """Bisect an open incident that has no answer yet, in this process. Exits with 1 on a culprit.

    It resumes a bisection that was interrupted, and tries again after one that named no commit. If the
    incident has its answer, it prints that and measures nothing.
    """
    from torchhound.incidents.decisions import find_incident
    from torchhound.nights.incident_commands import bisect_here
    from torchhound.notify.pending import LocalPublisher

    workspace = _workspace(context, store)
    with progress():
        result = bisect_here(workspace, LocalPublisher(workspace), find_incident(workspace.store, incident))
    show_result(_format(context, format), result)
    if result.culprits:
        raise typer.Exit(SIGNAL)


@incidents.command()
def check(
    context: typer.Context,
    incident: IncidentArgument,
    build: Annotated[str, typer.Argument(metavar="BUILD", help="The proposed fix, written as for `ab`.")],
    base: Annotated[
        str | None,
        typer.Option(metavar="BUILD", help="Lay a git: build over this wheel, and compile nothing."),
    ] = None,
    store: StoreOption = None,
    format: FormatOption = Format.text,
) -> None:
    """Measure a proposed fix beside an incident's good and bad builds. Exits with 1 unless it fixes it.

    The result is recorded on the incident, which stays open until a night shows that it has recovered.
    """
    from torchhound.incidents.decisions import find_incident
    from torchhound.nights.incident_commands import check_here
    from torchhound.notify.pending import LocalPublisher
    from torchhound.report.checks import check_json, check_markdown, check_text

    workspace = _workspace(context, store)
    with progress():
        found = find_incident(workspace.store, incident)
        done = check_here(workspace, LocalPublisher(workspace), found, build, base)
    document = {"incident": found.id, **check_json(done)}
    show(_format(context, format), check_text(done), check_markdown(done), document)
    if done.outcome == "inconclusive":
        first = next(each for each in done.signals if each.outcome == "inconclusive")
        raise TorchhoundError(f"Cannot tell whether this build fixes {first.case}: {first.detail}.")
    if done.outcome != "fixed":
        raise typer.Exit(SIGNAL)


@incidents.command()
def accept(
    context: typer.Context,
    incident: IncidentArgument,
    reason: Annotated[str, typer.Option(help="Why the change is intended.")],
    store: StoreOption = None,
) -> None:
    """Accept an intended slowdown. It becomes the baseline and the anchor of its series."""
    from torchhound.incidents import decisions

    opened = _open(context, store)
    with progress():
        found = decisions.find_incident(opened, incident)
        baseline = decisions.accept(opened, found, reason).baseline
    print(f"Incident {found.id} is accepted. Its series now start from nightly:{baseline}.")


@incidents.command()
def mute(
    context: typer.Context,
    case: Annotated[str, typer.Argument(help="A case's name, or a pattern such as 'attention_*'.")],
    until: Annotated[
        str, typer.Option(metavar="YYYY-MM-DD", help="The last muted night. A past one unmutes.")
    ],
    reason: Annotated[str, typer.Option(help="Why.")] = "",
    store: StoreOption = None,
) -> None:
    """Open no incident for a case until a date. What is still slow then opens one."""
    from torchhound.builds.resolve import parse_night
    from torchhound.incidents.model import Mute
    from torchhound.incidents.records import read_mutes, record_mute
    from torchhound.records.metrics import matches

    if not case.strip():
        raise TorchhoundError("A mute needs a case's name.")
    opened, name, today = _open(context, store), case.strip(), dt.datetime.now(dt.UTC).date()
    record_mute(opened, Mute(name, parse_night(until.strip()), reason))
    if not any(matches(known, name) for known in _newest_cases(opened)):
        _warn(f"No case of the newest nights in {opened.location} matches {name}.")
    holding = [each for each in read_mutes(opened) if each.until >= today and matches(name, each.case)]
    if longest := max(holding, key=lambda each: each.until, default=None):
        by = "" if longest.case == name else f", by the mute of {longest.case}"
        show_text(plain(f"{name} is muted until {longest.until}{by}."))
    else:
        show_text(plain(f"{name} is not muted, since {until.strip()} is past."))


def _newest_cases(store: "Store") -> set[str]:
    from torchhound.store.verdicts import read_verdicts, summaries

    newest = {target: night for _, target, night in summaries(store)}
    week = dt.timedelta(days=7)
    return {
        row.verdict.case
        for target, night in newest.items()
        for row in read_verdicts(store, target, night - week, night)
    }
