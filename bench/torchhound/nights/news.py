"""What people have yet to be told. News is marked as told after it is sent, so none is lost."""

import datetime as dt
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from rich.console import RenderableType

from torchhound.bisection.state import read_result
from torchhound.ids import digest
from torchhound.judge.incidents import Incident
from torchhound.judge.self_check import NODE_MEMORY, unfit_nodes
from torchhound.judge.table import IS_CHECK
from torchhound.pages.paths import OVERVIEW, incident_path
from torchhound.report.incidents import incident_text
from torchhound.report.text import plain
from torchhound.store import Store
from torchhound.store.announcements import announced_groups
from torchhound.store.objects import if_intact
from torchhound.store.verdicts import read_verdicts

_TOLD = "told/"


@dataclass(frozen=True)
class News:
    name: str
    subject: str
    """It holds no text that a case or a commit could choose."""
    body: RenderableType
    path: str


def untold(store: Store, target: str, today: dt.date) -> list[News]:
    told = {key.removeprefix(_TOLD) for key in store.keys(_TOLD)}
    groups = [group for group in announced_groups(store) if any(each.target == target for each in group)]
    news = [item for group in groups for item in _of_group(store, group, target, told)]
    return [item for item in (*news, *_of_nodes(store, target, today)) if item.name not in told]


def mark_told(store: Store, name: str) -> bool:
    """False if it already was."""
    return store.create(f"{_TOLD}{name}", b"")


def _of_group(store: Store, group: list[Incident], target: str, told: set[str]) -> Iterator[News]:
    first = group[0]
    title, path = f"Incident {first.id[:8]}", incident_path(first.id)
    if all(each.state != "open" for each in group):
        if f"{first.id}-opened" in told and f"{first.id}-ended" not in told:
            yield News(f"{first.id}-ended", f"{title} is {first.state}", incident_text(first), path)
        return
    if first.target == target:
        subject = f"{title}: the nightly of {first.night} is worse on {target}"
        yield News(f"{first.id}-opened", subject, incident_text(first), path)
    for each in group:
        if (
            each.target == target
            and each.state == "open"
            and (result := if_intact(partial(read_result, store, each.id)))
        ):
            subject = f"{title} is bisected: {result.outcome.replace('_', ' ')}"
            answer = digest(result.outcome, [culprit.commits for culprit in result.culprits])
            yield News(f"{first.id}-{answer}", subject, incident_text(each, result), incident_path(each.id))


def _of_nodes(store: Store, target: str, today: dt.date) -> Iterator[News]:
    tomorrow = today + dt.timedelta(days=1)
    for node in unfit_nodes(read_verdicts(store, target, tomorrow - NODE_MEMORY, today, IS_CHECK), tomorrow):
        advice = (
            f"{node} told a build from itself on two nights of the last seven. Run `torchhound doctor` on it."
        )
        name = f"node-{digest(target, node)}-{today:%G-%V}"  # once a week
        yield News(name, f"A node of {target} keeps failing its self-check", plain(advice), OVERVIEW)
