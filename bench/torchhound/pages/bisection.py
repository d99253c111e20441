"""The progress of a bisection, finished or not, read from its journal."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from torchhound.bisection.journal import Batch, Journal, observations
from torchhound.bisection.ranges import Range, read_range
from torchhound.bisection.state import key, read_request
from torchhound.planner.evidence import Evidence
from torchhound.planner.planner import suspects
from torchhound.store.objects import if_intact
from torchhound.store.snapshot import Snapshot


@dataclass(frozen=True)
class Searched:
    """One search over a range of builds. Positions run from 0, the good end, to the bad end."""

    case: str
    noun: str
    names: Sequence[str]
    failures: bool
    probes: Mapping[int, Sequence[float]]
    """For each position, how much worse than the good end it was in each pair."""
    untestable: Mapping[int, str]
    suspect_ranges: Sequence[tuple[int, int]]
    """The last good and the first bad position of each range that may hold the change."""

    @property
    def left(self) -> int:
        return sum(bad - good for good, bad in self.suspect_ranges)

    def level(self, position: int) -> float:
        harms = self.probes[position]
        return statistics.fmean(harms) if self.failures else statistics.median(harms)


@dataclass(frozen=True)
class BisectionProgress:
    searches: Sequence[Searched]
    builds: int
    measurements: int
    seconds: float
    compiling: Sequence[str]
    """The commits whose compilation it waits for."""


def read_progress(snapshot: Snapshot, bisection_id: str) -> BisectionProgress | None:
    snapshot.list_ahead(folder := key(bisection_id, ""))
    if not (keys := snapshot.keys(folder)):
        return None
    snapshot.prefetch(name for name in keys if not name.startswith(f"{folder}traces/"))
    return if_intact(partial(_progress, snapshot, bisection_id))


def _progress(snapshot: Snapshot, bisection_id: str) -> BisectionProgress:
    request = read_request(snapshot, bisection_id)
    journal = Journal(snapshot, bisection_id, request)
    # Batches that compare the two ends, or try a culprit on another case, have no range and are left out.
    searches = [
        _searched(searched, journal.batches_of(search), journal)
        for search in dict.fromkeys(batch.search for batch in journal.batches)
        if (searched := read_range(journal, search))
    ]
    wanted = (name.rpartition("/")[2] for name in snapshot.keys(key(bisection_id, "wanted/")))
    return BisectionProgress(
        searches=searches,
        builds=len(journal.builds),
        measurements=sum(batch.measurements for batch in journal.batches),
        seconds=3600 * request.limits.max_hours - journal.seconds_left,
        compiling=[commit for commit in wanted if commit not in journal.compilations],
    )


def _searched(searched: Range, batches: Sequence[Batch], journal: Journal) -> Searched:
    unbuilt = {
        name.partition("-")[2]: made.failure for name, made in journal.builds.items() if not made.build
    }
    untestable = {position: unbuilt[name] for position, name in enumerate(searched.names) if name in unbuilt}
    for batch in batches:
        untestable |= batch.untestable
    probes, confirmations = observations(batches, untestable)
    evidence = Evidence(
        size=len(searched.names),
        built=frozenset({0, *probes}),
        untestable=frozenset(untestable),
        probes=dict(sorted(probes.items())),
        confirmations=confirmations,
        floor=searched.signal.floor,
        failures=searched.signal.failures,
    )
    return Searched(
        case=searched.signal.case,
        noun=searched.noun,
        names=[name[:12] if searched.noun == "commit" else name for name in searched.names],
        failures=evidence.failures,
        probes=evidence.probes,
        untestable=untestable,
        suspect_ranges=suspects(evidence),
    )
