"""The search across cases."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from torchhound.incidents.model import Incident, by_case
from torchhound.judge.rows import Row
from torchhound.judge.table import IS_NIGHT, is_among, to_rows
from torchhound.nights.history import night_results
from torchhound.nights.plan import stored_targets
from torchhound.pages.imported import ImportedMatches, search_imported
from torchhound.pages.incidents import read_recent_ahead, stored_incidents
from torchhound.pages.runs import last_summaries
from torchhound.store.snapshot import Snapshot
from torchhound.store.verdicts import Summary, intact_summary

MOST_ROWS = 200
"""The most rows that one table on a page shows."""

_SEARCHED_DAYS = 28


@dataclass(frozen=True)
class Match:
    target: str
    case: str
    rows: Sequence[Row]
    """The case's verdicts on its newest night."""
    open_incidents: Sequence[Incident]


@dataclass(frozen=True)
class SearchResults:
    shown: Sequence[Match]
    count: int
    imported: ImportedMatches
    days: int = _SEARCHED_DAYS


def search_cases(snapshot: Snapshot, text: str = "", most: int | None = None) -> SearchResults:
    """The recent cases whose target and name contain every word. Those with an open incident come first."""
    read_recent_ahead(snapshot)
    words = text.lower().split()
    still_open = by_case(incident for incident in stored_incidents(snapshot) if incident.state == "open")
    found = sorted(
        (not any(each.target == target for each in still_open[case]), case, target, summary)
        for target in stored_targets(snapshot)
        for case, summary in _newest_summaries(snapshot, target).items()
        if all(word in f"{target} {case}".lower() for word in words)
    )
    shown = found[:most]
    wanted = IS_NIGHT & is_among("case", (case for _, case, _, _ in shown))
    rows = defaultdict(list)
    for summary in {summary for *_, summary in shown}:
        for row in to_rows(table, wanted) if (table := intact_summary(snapshot, summary)) else ():
            rows[summary, row.verdict.case].append(row)
    matches = [
        Match(target, case, rows[summary, case], [each for each in still_open[case] if each.target == target])
        for _, case, target, summary in shown
        if rows[summary, case]
    ]
    return SearchResults(matches, len(found), search_imported(snapshot, text, most))


def _newest_summaries(snapshot: Snapshot, target: str) -> dict[str, Summary]:
    """For each case, the run that holds its newest result."""
    results = night_results(snapshot, last_summaries(snapshot, target, _SEARCHED_DAYS), ("case", "role"))
    return {case: summary for summary, table in results for case in table["case"].unique().tolist()}
