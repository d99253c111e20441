"""What a bisection has done so far, as append-only records from which any process can resume it."""

import logging
import time
import uuid
from collections.abc import Callable, Container, Iterable
from functools import partial
from typing import TypeVar

from pydantic import Field

from torchhound.base.models import Model
from torchhound.bisection.activity import note_progress
from torchhound.bisection.state import BisectionRequest, is_finished, key
from torchhound.builds.failures import BuildFailedError
from torchhound.records.build import Build
from torchhound.store import Store
from torchhound.store.objects import if_intact, report_missing
from torchhound.store.records import agree_on, create_record, find_record, read_record

log = logging.getLogger(__name__)

T = TypeVar("T")
Harms = tuple[float, ...]


class FinishedError(Exception):
    """The bisection already has a result: it was cancelled, or another process finished it."""


class BuildOutcome(Model):
    """An attempt to turn a commit into a build."""

    build: Build | None = None
    failure: str = ""
    seconds: float = 0


def attempt_build(build: Callable[[], Build], start: float) -> BuildOutcome:
    """Build a commit, or record that it does not build. The time is counted from `start`."""
    try:
        return BuildOutcome(build=build(), seconds=time.monotonic() - start)
    except BuildFailedError as error:
        log.warning("%s", error)
        return BuildOutcome(failure=str(error), seconds=time.monotonic() - start)


class Batch(Model):
    """Some pairs of one search."""

    search: str
    control: int = 0
    treatment: int = 1
    confirming: bool = False
    harms: Harms = ()
    values: tuple[tuple[float, float], ...] = ()
    counts: dict[str, float] | None = None
    """Only in a batch with no pairs: how the treatment's exact counts differ, as shares of the control's."""
    error: str = ""
    """The treatment's last error."""
    untestable: dict[int, str] = Field(default_factory=dict)
    measurements: int = 0
    reused: int = 0
    """The measurements among them that were taken for another batch."""
    seconds: float = 0


def observations(
    batches: Iterable[Batch], untestable: Container[int]
) -> tuple[dict[int, Harms], dict[tuple[int, int], Harms]]:
    """A search's probes by position, and its confirmations by (control, treatment)."""
    probes: dict[int, Harms] = {}
    confirmations: dict[tuple[int, int], Harms] = {}
    for batch in batches:
        arms = batch.control, batch.treatment
        if not batch.harms or any(position in untestable for position in arms):
            continue
        if batch.confirming:
            confirmations[arms] = confirmations.get(arms, ()) + batch.harms
        else:
            probes[batch.treatment] = probes.get(batch.treatment, ()) + batch.harms
    return probes, confirmations


class Journal:
    def __init__(
        self, store: Store, bisection_id: str, request: BisectionRequest, may_measure: bool = True
    ) -> None:
        self.may_measure = may_measure
        self.store = store
        self.id = bisection_id
        self.request = request
        self.limits = request.limits
        self.batches = list(self._read_all("batches", Batch).values())
        self._report_missing_batch()
        self.builds = self._read_all("builds", BuildOutcome)
        self.compilations = self._read_all("compilations", BuildOutcome)

    def add_batch(self, batch: Batch) -> None:
        name = f"batches/{len(self.batches):06}-{uuid.uuid4().hex[:8]}.json"
        create_record(self.store, key(self.id, name), batch)
        note_progress(self.store, self.id)
        self.batches.append(batch)

    def add_build(self, name: str, outcome: BuildOutcome) -> None:
        self.builds[name] = agree_on(self.store, key(self.id, f"builds/{name}.json"), outcome)

    def batches_of(self, search: str) -> list[Batch]:
        return [batch for batch in self.batches if batch.search == search]

    def once(self, name: str, kind: type[T], work: Callable[[], T]) -> T:
        """Run `work` and store its result under `name`, unless a result is stored there already."""
        return self.find(name, kind) or agree_on(self.store, key(self.id, f"{name}.json"), work())

    def find(self, name: str, kind: type[T]) -> T | None:
        return if_intact(partial(find_record, self.store, key(self.id, f"{name}.json"), kind))

    def all_of(self, folder: str, kind: type[T]) -> list[T]:
        """What `once` has stored under the names in a folder."""
        return list(self._read_all(folder, kind).values())

    def check_open(self) -> None:
        if not self.may_measure or is_finished(self.store, self.id):
            raise FinishedError

    @property
    def builds_left(self) -> int:
        return self.limits.max_builds - len(self.builds)

    @property
    def seconds_left(self) -> float:
        """Only work counts: not the time in a queue, nor that between a kill and the next start."""
        done: list[Batch | BuildOutcome] = [*self.batches, *self.builds.values(), *self.compilations.values()]
        return 3600 * self.limits.max_hours - sum(each.seconds for each in done)

    def _report_missing_batch(self) -> None:
        """Batches are numbered from 0, so a gap in the numbers means that one is lost."""
        prefix = key(self.id, "batches/")
        names = (name.removeprefix(prefix).partition("-")[0] for name in self.store.keys(prefix))
        numbers = [int(name) for name in names if name.isdigit()]
        if len(numbers) <= max(numbers, default=-1):
            gone = min(set(range(max(numbers))) - set(numbers))
            report_missing(self.store, f"{prefix}{gone:06}-*.json")

    def _read_all(self, folder: str, kind: type[T]) -> dict[str, T]:
        prefix = key(self.id, f"{folder}/")
        records: dict[str, T] = {}
        for name in self.store.keys(prefix):
            if (record := if_intact(partial(read_record, self.store, name, kind))) is not None:
                records[name.removeprefix(prefix).removesuffix(".json")] = record
        return records
