"""Files that the first release misread without a warning."""

import json
from pathlib import Path

import pytest

FILES = Path(__file__).with_name("misread")


@pytest.fixture(params=[("utf-8", "\n"), ("utf-8-sig", "\r\n")], ids=["plain", "windows"])
def saved(request):
    def saved(name):
        encoding, newline = request.param
        Path(name).write_text((FILES / name).read_text(), encoding, newline=newline)
        return name

    return saved


@pytest.fixture
def compared(compare, saved):
    return lambda name: compare(saved(f"{name}-old.json"), saved(f"{name}-new.json"))


def test_a_failed_run_that_wrote_zero_is_broken(compared):
    done = compared("zero")
    assert (done.returncode, done.verdicts) == (1, [("tiny", "broken")] * 3)


def test_a_stated_unit_decides_scale_and_direction(compared):
    done = compared("units")
    assert {row["metric"]: (row["verdict"], row["ratio"]) for row in done.rows} == {
        "score": ("regressed", 2),
        "speed": ("regressed", 2),
        "bandwidth": ("improved", 2),
    }
    assert done.report["warnings"] == []


def test_two_tests_with_one_short_name_are_not_compared(compared):
    done = compared("same-name")
    assert done.verdicts == [
        ("tests/test_json.py::test_load", "removed"),
        ("tests/test_xml.py::test_load", "added"),
    ]
    assert (done.returncode, "Nothing was compared" in done.report["warnings"][0]) == (0, True)


def test_release_1_10_follows_1_9(cli, saved):
    (change,) = json.loads(cli("changes", saved("releases.csv"), "--format", "json").stdout)["changes"]
    assert change == {"series": "parse", "index": "1.10", "ratio": pytest.approx(2, rel=0.02)}


def test_an_unclosed_quote_is_refused(cli, saved):
    done = cli("changes", saved("open-quote.csv"))
    assert (done.returncode, "line 11: a quote is not closed" in done.stderr) == (2, True)
