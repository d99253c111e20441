"""Random runs of nights, with regressions, reverts, failures, backfills, probation and kills."""

import math
import random
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import pytest

from tests.nights.simulated import date, number
from torchhound.bisection.state import scheduled
from torchhound.notify.pending import publish
from torchhound.store.folder import FolderStore

EVENTFUL, CALM = 10, 3
CASES = ("a", "b", "c")


class Killed(BaseException):
    pass


@dataclass(frozen=True)
class Slowdown:
    case: str
    start: int
    end: float
    size: float


class Inbox:
    """A notifier."""

    subjects: list[str]

    def __call__(self, context):
        self.subjects.append(context["torchhound"]["subject"])


def draw_slowdowns(chance, seen):
    """A case changes at most once between two measured nights, since nothing could separate two changes."""
    found = []
    for case in CASES:
        free = list(range(1, len(seen)))
        chance.shuffle(free)
        for _ in range(min(chance.choice((1, 1, 2, 3)), len(free) // 2)):
            gaps = sorted(free.pop() for _ in range(chance.choice((1, 2))))
            start, *end = (chance.randint(seen[gap - 1] + 1, seen[gap]) for gap in gaps)
            found.append(
                Slowdown(case, start, min(end, default=math.inf), chance.choice((1.06, 1.2, 1.2, 2, 3)))
            )
    return found


def seconds(slowdowns, case, is_additive):
    @cache
    def on(night):
        lasting = [each for each in slowdowns if each.case == case and each.start <= night < each.end]
        if is_additive:  # each keeps the seconds that it added on its first night
            return 1 + sum((each.size - 1) * on(each.start - 1) for each in lasting)
        return math.prod(each.size for each in lasting)

    return on


def holds(incident, slowdown):
    return slowdown.case in incident.cases and incident.control < date(slowdown.start) <= incident.night


def play(world, night, kind, chance, monkeypatch):
    def whole_night():
        world.run(night, run=kind, backfill=kind == "backfilled")
        publish(world.workspace, "cpu", date(night), None)

    world.publish(night)
    world.failing_jobs = {("night", 0), ("follow_up", 0), ("anchor", 0)} if kind == "failed" else set()
    if kind.startswith("killed"):
        # The kill comes before one of the writes that follow the measuring, and so between any two steps.
        writes, create = iter(range(chance.randrange(6))), FolderStore.create

        def create_or_die(store, key, content):
            if key.startswith(("incidents/", "bisections/", "announcements/")) and next(writes, None) is None:
                raise Killed
            return create(store, key, content)

        before = len(world.announced)
        with monkeypatch.context() as patch, suppress(Killed):
            patch.setattr(FolderStore, "create", create_or_die)
            whole_night()
        # A report counts as out once that is recorded.
        world.announced[before:] = [each for each in world.announced[before:] if is_reported(world, each)]
    if kind not in ("missed", "killed"):
        whole_night()


def is_reported(world, incident):
    return world.workspace.store.exists(f"incidents/cpu/{incident.id}/reported.json")


@pytest.mark.parametrize("seed", range(8))
def test_each_lasting_slowdown_is_announced_once_and_never_called_recovered(nights, monkeypatch, seed):
    chance = random.Random(seed)
    monkeypatch.setenv("TORCHHOUND_TARGETS__CPU__PROBATION_NIGHTS", str(chance.choice((0, 0, 3))))
    monkeypatch.setenv("TORCHHOUND_NOTICES__NOTIFIERS", '[{"notifier": "%s:Inbox"}]' % __name__)  # noqa: UP031
    monkeypatch.setattr(Inbox, "subjects", [], raising=False)
    trouble = ("failed", "missed", "backfilled", "killed", "killed and retried")
    kinds = [
        "scheduled",
        *chance.choices(["scheduled"] * 4 + list(trouble), k=EVENTFUL - 1),
        *["scheduled"] * CALM,
    ]
    seen = [
        0,
        *(
            night
            for night, kind in enumerate(kinds[:EVENTFUL], 1)
            if kind in ("scheduled", "killed and retried")
        ),
    ]
    slowdowns, is_additive = draw_slowdowns(chance, seen), chance.random() < 0.5
    cases = {case: seconds(slowdowns, case, is_additive) for case in CASES}
    world = nights(dict.fromkeys(cases, 0.002), seed, **cases)
    world.keeps_summaries = False

    for night, kind in enumerate(kinds, 1):
        play(world, night, kind, chance, monkeypatch)
        for incident in world.incidents():
            causes = [each for each in slowdowns if holds(incident, each)]
            assert causes, "a false incident"
            if incident.recovery:
                assert all(each.end <= number(incident.recovery.measured) for each in causes)

    for slowdown in (each for each in slowdowns if each.end == math.inf):
        (incident,) = (each for each in world.incidents() if holds(each, slowdown))
        assert incident.state == "open"
        assert [each.id for each in world.announced].count(incident.id) == 1
        assert sum(f"{incident.id[:8]}: the nightly" in subject for subject in Inbox.subjects) == 1
        assert incident.id in scheduled(world.workspace.store)
    for incident in world.incidents():
        if not any(each.end == math.inf and each.case in incident.cases for each in slowdowns):
            assert incident.state == "recovered"
