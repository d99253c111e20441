import datetime as dt
import shutil

import pyarrow as pa
import pytest

from tests import in_process
from tests.nights.simulated import date, spans, step
from tests.store.made_up import write_verdicts
from torchhound.base.ids import digest
from torchhound.incidents.model import Mute
from torchhound.incidents.records import read_mutes, record_mute
from torchhound.judge.rows import Row
from torchhound.judge.verdicts import Verdict
from torchhound.nights.judging import judge_night
from torchhound.nights.summaries import refresh_summaries
from torchhound.notify.pending import pending
from torchhound.pages import paths
from torchhound.pages.series import read_series
from torchhound.store import months
from torchhound.store.folder import FolderStore
from torchhound.store.parquet import encode_table
from torchhound.store.samples import result_key
from torchhound.store.snapshot import Snapshot
from torchhound.store.verdicts import read_verdicts, summaries

cli = in_process.cli
ALL = dt.date.min, dt.date.max
OTHER_TABLE = encode_table(pa.table({"other": [1]}))


@pytest.fixture
def touched(monkeypatch):
    """The keys that are read or listed."""
    keys, read, listing = [], FolderStore.read, FolderStore.keys
    monkeypatch.setattr(FolderStore, "read", lambda store, key: keys.append(key) or read(store, key))
    monkeypatch.setattr(FolderStore, "keys", lambda *how: keys.extend(found := listing(*how)) or found)
    return keys


def write_night(store, night, seconds=1.0):
    verdicts = (Verdict(case, "latency", "unchanged", 1, seconds, "s", 1, 1, 1, 6) for case in "abc")
    rows = [Row(date(night), date(night - 1), "night", verdict) for verdict in verdicts]
    write_verdicts(store, "cpu", date(night), "old", rows)


def tear(store, pattern):
    found = list(store.root.glob(pattern))
    assert found
    for path in found:
        path.write_bytes(path.read_bytes()[:-9])
    return found


def test_a_night_touches_nothing_older_than_its_window(nights, touched):
    world = nights()
    for night in (-400, -90, -89):
        write_night(world.workspace.store, night)
    world.run(1)
    assert {night for night in (-400, -90, -89) if any(str(date(night)) in key for key in touched)} == {-89}


def test_a_series_is_read_from_months_and_from_the_nights_that_they_lack(workspace, touched):
    store = workspace.store
    for night in range(-5, 6):
        write_night(store, night, seconds=night + 10)
        if night < 4:
            refresh_summaries(store, "cpu", date(night))

    def values(days):
        (history,) = read_series(Snapshot(store), "cpu", paths.slug("b"), days).histories
        return [point.row.verdict.treatment for point in history.points]

    assert values(3) == [13, 14, 15]
    tear(store, f"verdicts/*/date={date(0)}/*")
    assert values(90) == list(range(5, 16))
    torn = tear(store, "summaries/months/*/*/*")
    assert values(90) == [value for value in range(5, 16) if value != 10]
    for path in torn:
        path.write_bytes(OTHER_TABLE)
    assert values(90) == [value for value in range(5, 16) if value != 10]


def test_a_series_is_whole_when_its_rows_span_several_groups(workspace, monkeypatch):
    monkeypatch.setattr(months, "_GROUP_ROWS", 2)
    monkeypatch.setattr(months, "digest", lambda case: digest("b"))  # all cases are in one part
    for night in range(5):
        write_night(workspace.store, night, seconds=night + 1)
    refresh_summaries(workspace.store, "cpu", date(0))

    assert all(months.is_in_month(workspace.store, each) for each in summaries(workspace.store))
    ((_, rows),) = months.read_months(workspace.store, summaries(workspace.store), digest("b"))
    assert rows["case"].to_pylist() == [*"abbbbb"]
    (history,) = read_series(Snapshot(workspace.store), "cpu", paths.slug("b"), 90).histories
    assert [point.row.verdict.treatment for point in history.points] == [1, 2, 3, 4, 5]


def test_old_records_are_read_in_one_request(workspace, touched, caplog):
    store = workspace.store
    mutes = [Mute(f"case {number}", date(number)) for number in range(41)]
    for mute in mutes[:-1]:
        record_mute(store, mute)
    refresh_summaries(store, "cpu", date(0))
    record_mute(store, mutes[-1])
    touched.clear()

    assert read_mutes(store) == mutes
    listed = 2 * len(mutes)  # with their copies
    assert touched[listed:] == ["summaries/records.parquet", touched[len(mutes) - 1]]

    tear(store, "summaries/records.parquet")
    assert read_mutes(store) == mutes
    assert "summaries/records.parquet" in caplog.text
    store.replace("summaries/records.parquet", OTHER_TABLE)
    assert read_mutes(store) == mutes


@pytest.mark.parametrize(
    "pattern",
    [
        f"verdicts/*/date={date(3)}/*",
        f"nights/cpu/{date(1)}/*",
        "incidents/*/*/signals-*",
        "announcements/*",
        "mutes/*",
    ],
)
def test_a_damaged_object_is_named_and_the_next_night_still_finds_its_regression(nights, caplog, pattern):
    world = nights(early=step(2), late=step(4))
    store = world.workspace.store
    world.run(1, 2, 3)
    record_mute(store, Mute("other", date(9)))
    pending(store, "cpu", date(3))
    (torn,) = tear(store, pattern)

    world.run(4)

    assert (["late"], 3, 4, "open") in spans(world.incidents())
    assert any("early" in incident.cases for incident in world.incidents())
    assert any(str(date(4)) in news.subject for news in pending(store, "cpu", date(4)))
    assert str(torn.relative_to(store.root)) in caplog.text


def test_a_case_with_damaged_samples_is_inconclusive_and_measured_again(nights, caplog):
    world = nights(work=step(2))
    store = world.workspace.store
    world.run(1)
    (job,) = (job for job in world.plan(2)[1].jobs if job.role == "night")
    for each in world.plan(2)[1].jobs:
        world.measure(each)
    (torn,) = tear(store, result_key(job, "work"))
    tear(store, f"experiments/{job.id}/results.parquet")

    night = judge_night(store, world.plan(2)[0])
    world.run(3)

    own = {row.verdict.case: row.verdict.verdict for row in night.rows if row.role == "night"}
    assert own == {"calm": "unchanged", "work": "inconclusive"}
    assert torn.name in caplog.text
    assert spans(world.incidents()) == [(["work"], 1, 3, "open")]


def test_rebuild_restores_what_is_absent_or_damaged(nights, cli):
    world = nights(work=step(2))
    store = world.workspace.store
    assert "holds no night yet" in cli("rebuild").stderr
    world.run(1, 2, 3)
    world.plan(4)
    keys, rows = store.keys(""), read_verdicts(store, "cpu", *ALL)
    tear(store, f"verdicts/*/date={date(1)}/*")
    shutil.rmtree(store.root / f"verdicts/target=cpu/date={date(3)}")
    shutil.rmtree(store.root / "summaries")

    assert "judged no run again" in cli("rebuild", date(2)).stdout
    assert "judged 2 runs again" in cli("rebuild").stdout
    assert (store.keys(""), read_verdicts(store, "cpu", *ALL)) == (keys, rows)
    assert "judged 3 runs again" in cli("rebuild", "--all").stdout
    assert [cli("rebuild", *dates).returncode for dates in (["2026-02-30"], [date(2), date(1)])] == [2, 2]
