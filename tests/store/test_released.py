"""A store that a release wrote opens, whole, in every later one."""

import datetime as dt
import shutil
from pathlib import Path

import pandas as pd
import pytest

from tests.nights.simulated import Nights, date, spans
from tests.store.released import CASES
from torchhound.bisection.state import read_request, read_result
from torchhound.builds.workspace import Workspace
from torchhound.formats.series import imported_history
from torchhound.incidents.records import read_incidents, read_mutes
from torchhound.nights.summaries import rebuild_summaries
from torchhound.notify.pending import pending
from torchhound.pages.files import write_pages
from torchhound.store.objects import FORMAT
from torchhound.store.verdicts import read_verdicts

ALL = dt.date.min, dt.date.max


@pytest.fixture(params=range(1, FORMAT + 1))
def released(request, index, caplog):
    workspace = Workspace()
    shutil.unpack_archive(Path(__file__).with_name(f"format-{request.param}.zip"), workspace.store.root)
    yield workspace
    assert not [record for record in caplog.get_records("call") if record.levelname == "WARNING"]


def test_its_records(released):
    store = released.store
    slowdown, _ = incidents = read_incidents(store)
    assert spans(incidents) == [(["work"], 1, 2, "accepted"), (["rest"], 2, 3, "recovered")]
    (culprit,) = read_result(store, slowdown.id).culprits
    assert (culprit.details[0].subject, round(culprit.ratio)) == ("Change 3", 3)
    assert [wheel.name for wheel in read_request(store, slowdown.id).wheels] == [
        f"nightly:{date(n)}" for n in (1, 2)
    ]
    assert [(mute.case, mute.reason) for mute in read_mutes(store)] == [("rest", "Flaky")]
    assert imported_history(store)["value"].tolist() == [0.0125]
    assert [news.subject.split()[-1] for news in pending(store, "cpu", date(6))] == ["accepted", "recovered"]


def test_its_samples_give_its_verdicts(released):
    def outline():
        rows = read_verdicts(released.store, "cpu", *ALL)
        return {
            (r.night, r.role, r.control, r.verdict.case, r.verdict.verdict, r.verdict.pairs) for r in rows
        }

    stored = outline()
    assert (date(2), "night", date(1), "work", "regressed") in {row[:-1] for row in stored}
    assert len(rebuild_summaries(released.store, *ALL, everything=True)) == 6
    assert outline() == stored
    assert set(pd.read_parquet(released.store.root / "samples")["case"]) == set(CASES)


def test_its_pages(released, tmp_path):
    assert write_pages(released, tmp_path / "pages", date(7), nights=2, all_pairs=False) >= 9


def test_the_next_night_goes_on_from_it(released, index):
    world = Nights(
        released, index, CASES | {"work": lambda night: 0.005 if night >= 7 else CASES["work"](night)}
    )
    world.run(7)
    assert spans(world.announced) == [(["work"], 6, 7, "open")]
