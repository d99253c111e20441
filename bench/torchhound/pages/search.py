"""The search across cases."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
from pyarrow.compute import field

from torchhound.judge.incidents import Incident, Row, by_case
from torchhound.judge.table import IS_NIGHT, to_rows
from torchhound.pages.incidents import stored_incidents
from torchhound.pages.runs import last_summaries, stored_targets, summary_of
from torchhound.pages.snapshot import Snapshot

_SEARCHED_DAYS = 28


@dataclass(frozen=True)
class Match:
    target: str
    case: str
    rows: Sequence[Row]
    """Those of its newest night."""
    open_incidents: Sequence[Incident]


def search_cases(snapshot: Snapshot, text: str = "") -> list[Match]:
    """The cases of recent nights whose target and name hold every word, those with an open incident first."""
    words = text.lower().split()
    found = (
        match for match in _cases(snapshot) if all(w in f"{match.target} {match.case}".lower() for w in words)
    )
    return sorted(found, key=lambda match: (not match.open_incidents, match.case, match.target))


def _cases(snapshot: Snapshot) -> Iterator[Match]:
    still_open = [incident for incident in stored_incidents(snapshot) if incident.state == "open"]
    for target in stored_targets(snapshot):
        held = by_case(incident for incident in still_open if incident.target == target)
        for case, rows in _newest_rows(snapshot, target).items():
            yield Match(target, case, rows, held[case])


def _newest_rows(snapshot: Snapshot, target: str) -> dict[str, list[Row]]:
    wanted = last_summaries(snapshot, target, _SEARCHED_DAYS)
    snapshot.prefetch(each.key for each in wanted)
    newest: dict[str, list[Row]] = defaultdict(list)
    for each in reversed(wanted):
        if (table := summary_of(snapshot, each)) is not None:
            for row in to_rows(table, IS_NIGHT & ~field("case").isin(pa.array(newest.keys(), pa.string()))):
                newest[row.verdict.case].append(row)
    return newest
