"""Chooses the pages of a static report. A wide suite has thousands of cases, and few are worth a page."""

import datetime as dt
from collections.abc import Iterable, Iterator

from pyarrow.compute import field

from torchhound.judge.verdicts import QUIET, Verdict
from torchhound.nights.plan import stored_targets
from torchhound.pages import paths
from torchhound.pages.bisections import newest_bisections
from torchhound.pages.comparisons import list_comparisons, read_comparison
from torchhound.pages.incidents import stored_incidents
from torchhound.pages.listing import PAGE_SIZE
from torchhound.pages.runs import read_runs, stored_nights
from torchhound.pages.search import Match, search_cases
from torchhound.store.snapshot import Snapshot

_MOST_HISTORIES, _MOST_IMPORTED, _MOST_PAIRS, _MOST_LIST_PAGES = 500, 5000, 50, 10


def chosen_paths(snapshot: Snapshot, nights: int, all_pairs: bool, all_cases: bool) -> Iterator[str]:
    """`nights` is how many of each target's newest nights get a page."""
    yield from (paths.OVERVIEW, paths.SEARCH, paths.INCIDENTS)
    yield from (paths.incident_path(incident.id) for incident in stored_incidents(snapshot))
    yield from _histories(snapshot, all_cases)
    yield from _nights(snapshot, nights, all_pairs)
    yield from _comparisons(snapshot, all_pairs)
    bisections = newest_bisections(snapshot)[: _MOST_LIST_PAGES * PAGE_SIZE]
    starts = range(0, len(bisections) or 1, PAGE_SIZE)
    yield from (paths.list_path(paths.BISECTIONS, number) for number, _ in enumerate(starts, 1))
    yield from map(paths.bisection_path, bisections)


def _histories(snapshot: Snapshot, all_cases: bool) -> Iterator[str]:
    def rank(match: Match) -> tuple[bool, tuple[bool, bool, float]]:
        return not match.open_incidents, min(_rank(row.verdict) for row in match.rows)

    found = search_cases(snapshot)
    matches = sorted(found.shown, key=rank)
    if not all_cases:
        paired = (
            m for m in matches if m.open_incidents or any(r.verdict.verdict != "screened" for r in m.rows)
        )
        matches = list(paired)[:_MOST_HISTORIES]
    yield from (paths.series_path(match.target, match.case) for match in matches)
    imported = found.imported.shown[: None if all_cases else _MOST_IMPORTED]
    yield from (paths.imported_path(match.source, match.case) for match in imported)


def _nights(snapshot: Snapshot, nights: int, all_pairs: bool) -> Iterator[str]:
    for target in stored_targets(snapshot):
        first = min(stored_nights(snapshot, target)[-nights:], default=dt.date.min)
        for night, runs in read_runs(snapshot, target, first, dt.date.max).items():
            yield paths.night_path(target, night)
            yield from (paths.night_path(target, night, run.id) for run in runs[1:])
            for run in runs:
                rows = run.rows(~field("verdict").isin(["screened"] if all_pairs else QUIET))
                cases = _with_raw_pairs((row.verdict for row in rows), all_pairs)
                yield from (paths.pairs_path(target, night, run.id, case) for case in cases)


def _comparisons(snapshot: Snapshot, all_pairs: bool) -> Iterator[str]:
    for number in range(1, _MOST_LIST_PAGES + 1):
        listed = list_comparisons(snapshot, number)
        yield paths.list_path(paths.COMPARISONS, number)
        for name, summary in listed.rows:
            yield paths.comparison_path(name)
            if not summary.is_isolated and (comparison := read_comparison(snapshot, name).comparison):
                paired = (row for row in comparison.verdicts if row.pairs)
                yield from (paths.comparison_path(name, case) for case in _with_raw_pairs(paired, all_pairs))
        if not listed.has_older:
            return


def _with_raw_pairs(verdicts: Iterable[Verdict], all_pairs: bool) -> list[str]:
    left_out = ("screened",) if all_pairs else QUIET
    ranked = sorted((row for row in verdicts if row.verdict not in left_out), key=_rank)
    return list(dict.fromkeys(row.case for row in ranked))[: None if all_pairs else _MOST_PAIRS]


def _rank(verdict: Verdict) -> tuple[bool, bool, float]:
    """Signals first, then the other rows that a report lists. In each, failures and large changes lead."""
    size = abs(verdict.harm) if verdict.ratio else float("inf")
    return not verdict.is_signal, verdict.verdict in QUIET, -size
