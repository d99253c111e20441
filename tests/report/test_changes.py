import datetime

import pandas as pd
import pytest

from torchhound.judge.changes import Change
from torchhound.report.changes import changes_document, changes_json
from torchhound.report.markdown import as_markdown
from torchhound.report.text import as_text

HISTORY = pd.DataFrame({"series": ["a"] * 8 + ["b"] * 8, "index": range(16), "value": 1.0})


def rendered(changes, history=HISTORY):
    return [" ".join(line.split()) for line in as_text(changes_document(changes, history)).splitlines()]


def test_each_change_has_a_size_and_a_direction():
    lines = rendered([Change("a", index, ratio) for index, ratio in enumerate([1.05, 0.5, 0.0, None])])
    assert lines[0] == "4 changes in 1 of 2 series."
    assert lines[4:] == ["a 0 1.050× higher", "a 1 2.00× lower", "a 2 to zero", "a 3 from or through zero"]


def test_no_change_is_told_apart_from_no_evidence():
    assert rendered([]) == ["No change in 2 series."]
    assert rendered([], HISTORY.iloc[1:]) == [
        "No change in 2 series. Too short to judge, with fewer than 8 points: 1."
    ]
    assert as_markdown(changes_document([], HISTORY.iloc[:0])) == "**No series to judge yet.**"


def test_names_stay_text():
    changes = [Change("[/red]\x1b<b>@team|x\ny", 4, 2.0)]
    assert rendered(changes)[-1] == "[/red] <b>@team|x y 4 2.00× higher"
    assert as_markdown(changes_document(changes, HISTORY)).endswith("<b>@team\\|x y` | `4` | 2.00× higher |")


@pytest.mark.parametrize(
    ("index", "written"),
    [
        (7, 7),
        (datetime.date(2026, 1, 2), "2026-01-02"),
        (pd.Timestamp("2026-01-02"), "2026-01-02"),
        (pd.Timestamp("2026-01-02 03:04Z"), "2026-01-02T03:04:00+00:00"),
    ],
)
def test_json(index, written):
    document = changes_json([Change("a", index, None)])
    assert document == {"changes": [{"series": "a", "index": written, "ratio": None}]}
