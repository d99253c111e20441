"""What the pages ask of the store. On S3, each round of requests adds tens of milliseconds."""

import weakref
from collections import Counter
from concurrent.futures import Future
from contextlib import suppress

import pytest

from tests.nights.simulated import date
from tests.pages.conftest import LAST
from tests.store.made_up import write_verdicts
from torchhound.incidents.model import Acceptance, Incident
from torchhound.incidents.records import record_ending, record_signals
from torchhound.judge.rows import Row
from torchhound.judge.verdicts import Verdict
from torchhound.nights.summaries import refresh_summaries
from torchhound.pages import paths
from torchhound.pages.runs import read_runs
from torchhound.pages.site import Site
from torchhound.store import snapshot
from torchhound.store.folder import FolderStore
from torchhound.store.objects import StoreError


class Requests:
    """Counts requests, and the rounds that a page waits for. Background work runs only when it waits."""

    def __init__(self, monkeypatch):
        self.made, self.rounds, self.refused = [], 0, None
        self._waiting, self._is_busy = [], False
        requests = self

        class Answer(Future):
            def result(self):
                requests._wait([self])
                return super().result()

        def start(work):
            self._waiting.append((answer := Answer(), work))
            return answer

        monkeypatch.setattr(snapshot, "Future", Answer)
        monkeypatch.setattr(snapshot, "start_thread", start)
        monkeypatch.setattr(snapshot, "wait", self._wait)
        for name in ("read", "exists", "keys", "folders"):
            monkeypatch.setattr(FolderStore, name, self._counted(getattr(FolderStore, name)))

    def visit(self, workspace, path):
        self.made, self.rounds, self._waiting = [], 0, []
        return Site(workspace, date(LAST + 1)).page(path.removeprefix(paths.OVERVIEW))

    def _wait(self, answers):
        if not all(answer.done() for answer in answers):
            waiting, self._waiting, rounds = self._waiting, [], self.rounds
            for answer, work in waiting:
                try:
                    answer.set_result(work())
                except StoreError as error:
                    answer.set_exception(error)
            self.rounds = rounds + 1

    def _counted(self, method):
        def request(store, key, *bounds):
            if self._is_busy:  # a folder's `read` calls `exists`
                return method(store, key, *bounds)
            self.made.append((method.__name__, key, *bounds))
            self.rounds += 1
            if self.refused == kind_of(self.made[-1]):
                raise StoreError(store.location, "Access Denied")
            self._is_busy = True
            try:
                return method(store, key, *bounds)
            finally:
                self._is_busy = False

        return request


def kind_of(request):
    return request[0], request[1].partition("/")[0]


@pytest.fixture
def pages(full, stored):
    (run,) = read_runs(snapshot.Snapshot(full.store), "cpu", date(9), date(9))[date(9)]
    return {
        "overview": paths.OVERVIEW,
        "night": paths.night_path("cpu", date(9)),
        "pairs": paths.pairs_path("cpu", date(9), run.id, "work"),
        "cases": paths.SEARCH,
        "series": paths.series_path("cpu", "work"),
        "incidents": paths.INCIDENTS,
        "incident": paths.incident_path(stored.slowdown.id),
        "comparisons": paths.COMPARISONS,
        "bisections": paths.BISECTIONS,
        "bisection": paths.bisection_path(stored.slowdown.id),
    }


def add_history(store, nights):
    """Each earlier night ran twice, and opened an incident that was never bisected. Half are open."""
    for night in range(-nights, 0):
        verdict = Verdict("work", "latency", "regressed", 1.0, 2.0, "s", 2.0, 1.9, 2.1, 6, floor=0.02)
        signal = Row(date(night), date(night - 1), "night", verdict)
        for run in ("first", "second"):
            write_verdicts(store, "cpu", date(night), run, [signal])
        record_signals(store, incident := Incident("cpu", "time", signal.control, signal.night, (signal,)))
        if night % 2:
            record_ending(store, incident, Acceptance("Intended", date(night)))
    for night in (-nights, -1, LAST):
        refresh_summaries(store, "cpu", date(night))


def test_a_page_waits_for_few_rounds_and_asks_for_nothing_twice(full, pages, monkeypatch):
    add_history(full.store, 30)
    requests, rounds = Requests(monkeypatch), {}
    for name, path in pages.items():
        requests.visit(full, path)
        rounds[name] = requests.rounds
        assert [each for each, count in Counter(requests.made).items() if count > 1] == [], name
    assert max(rounds.values()) <= 12, rounds


def test_a_served_page_frees_what_it_read_without_the_garbage_collector(full):
    site = Site(full, date(LAST + 1))
    site.page("incidents")
    held = weakref.ref(site.snapshot)
    del site
    assert held() is None


def test_no_page_passes_over_a_request_that_failed(full, pages, monkeypatch):
    requests = Requests(monkeypatch)
    for path in pages.values():
        requests.refused = None
        whole = requests.visit(full, path)
        for kind in set(map(kind_of, requests.made)):
            requests.refused = kind
            with suppress(StoreError):  # it may also do without an answer that it asked for ahead
                assert requests.visit(full, path) == whole
