"""One bad wheel or job fails only what depends on it."""

import pytest

from tests.nights.simulated import date, number, spans, step
from torchhound.base.errors import TorchhoundError
from torchhound.builds.resolve import resolve


def tear(world, night):
    world.publish(night)
    world.wheels[night].write_bytes(world.wheels[night].read_bytes()[:-40])


def anchors(night):
    return [number(each.control) for each in night.plan.comparisons if each.role == "anchor"]


@pytest.mark.parametrize("backfill", [False, True])
def test_a_damaged_nightly_fails_only_its_own_night(nights, backfill):
    world = nights(hit=step(3))
    world.run(1)
    world.publish(3)
    tear(world, 2)
    with pytest.raises(TorchhoundError, match="damaged"):
        world.run(2)

    night = world.run(3, backfill=backfill)

    assert (number(night.plan.control), night.status.state, night.status.notes) == (1, "signals", ())
    assert spans(world.incidents()) == [(["hit"], 1, 3, "open")]


def test_a_nightly_whose_dependency_is_missing_is_no_control(nights, index):
    world = nights()
    world.run(1)
    world.publish(3)
    index.publish(date(2), requires=["toy-kernels==0.0.1.dev1"])
    assert number(world.run(3).plan.control) == 1


def test_an_anchor_whose_job_fails_stops_no_night(nights):
    world = nights(hit=step(6))
    world.run(1, 2, 3, 4, 5)
    world.uninstallable = {0}

    for night in (6, 7):
        status = world.run(night).status
        assert status.is_judged
        assert not world.conclusion.failure
        assert f"Cannot install nightly:{date(0)}." in status.summary
    assert anchors(world.conclusion.night) == [1]
    assert spans(world.announced) == [(["hit"], 5, 6, "open")]


def test_the_oldest_usable_wheel_replaces_an_anchor_that_is_gone(nights, monkeypatch):
    monkeypatch.setenv("TORCHHOUND_NIGHTLY__ANCHOR", str(date(-30)))
    night = nights().run(5, 6)
    assert anchors(night) == [0]
    assert f"no wheel for nightly:{date(-30)}" in night.status.gaps[0]


def test_the_anchor_is_the_first_nights_control_whatever_is_mirrored_later(nights):
    world = nights()
    world.run(4)
    resolve(f"nightly:{date(0)}", world.workspace)
    world.run(2, backfill=True)
    assert anchors(world.run(5, 6)) == [3]


def test_the_shard_that_finished_is_judged_and_the_other_is_followed_up(nights, monkeypatch):
    monkeypatch.setenv("TORCHHOUND_TARGETS__CPU__SHARDS", "2")
    world = nights(a=step(2), b=step(2))
    world.run(1)
    world.failing_jobs = {("night", 1)}

    assert world.run(2).status.state == "failed"
    assert "did not finish in 1 of its 2 jobs" in world.conclusion.failure
    world.failing_jobs = set()
    world.run(3)

    assert spans(world.announced) == [(["a"], 1, 2, "open"), (["b"], 1, 3, "open")]


@pytest.mark.parametrize("its_night_ran", [True, False])
def test_a_wheel_that_does_not_install_fails_only_its_own_night(nights, its_night_ran):
    world = nights(hit=step(3))
    world.uninstallable = {2}
    world.run(1, *[2] * its_night_ran)

    night = world.run(3)

    assert (number(night.plan.control), night.status.state, world.conclusion.failure) == (1, "signals", "")
    assert spans(world.announced) == [(["hit"], 1, 3, "open")]


def test_a_wheel_that_does_not_import_is_no_control_and_hides_no_later_crash(nights):
    def unless_unimportable(seconds):
        return lambda night: "on import: ImportError: no library" if night in (2, 3) else seconds(night)

    world = nights(calm=unless_unimportable(step(99)), hit=unless_unimportable(step(4, to=None)))
    assert [number(world.run(night).plan.control) for night in (1, 2, 3, 4, 5)] == [0, 1, 1, 1, 4]
    assert spans(world.announced) == [(["calm", "hit"], 1, 2, "open"), (["hit"], 1, 4, "open")]


def test_a_slowdown_right_after_the_first_wheel_is_found_although_its_night_never_ran(nights):
    world = nights(hit=step(1))
    with pytest.raises(TorchhoundError, match="first one"):
        world.run(0)
    world.run(2)
    assert spans(world.announced) == [(["hit"], 0, 2, "open")]


def test_a_failed_first_night_hides_nothing_from_a_backfill_after_it(nights):
    world = nights(hit=step(1))
    world.plan(1)
    world.run(2, backfill=True)
    world.run(3)
    assert spans(world.announced) == [(["hit"], 0, 3, "open")]
