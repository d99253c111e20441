import json

import pytest

from tests import in_process, toy
from tests.nights.simulated import Nights, date
from torchhound.incidents import decisions
from torchhound.nights.scores import anchor_score
from torchhound.report.markdown import as_markdown
from torchhound.report.score import scores_document, scores_json

cli = in_process.cli

MARKUP = "[bold]a|b[/] @all"


@pytest.fixture
def nights(index, workspace):
    def make(cases):
        return Nights(workspace, index, cases, noise=dict.fromkeys((*cases, "new"), 1e-4))

    return make


def test_two_builds_are_measured_and_scored(cli, tmp_path, suite):
    suite.write_text(
        f"{toy.SUITE}\nbench_work.tags = ('vision', 'train')\n"
        f"globals()['bench_{MARKUP}'] = lambda: 1 / 0 if hasattr(toy, 'BUG') else toy.rest\n"
    )
    old, new = (
        toy.make_wheel(tmp_path, "1.0"),
        toy.make_wheel(tmp_path, "2.0", f"{toy.source(work=9)}BUG = 1"),
    )

    done = cli("score", old, new, "--suite", suite, "--format", "json")

    assert done.returncode == 0, done.stderr
    (score,) = json.loads(done.stdout)["scores"]
    assert score["low"] <= score["value"] <= score["high"]
    assert score["value"] < 700
    assert [row["case"] for row in score["rows"]] == ["work", "rest"]
    assert [(row["case"], row["verdict"]) for row in score["left_out"]] == [(MARKUP, "broken")]
    assert [(part["tag"], part["cases"]) for part in score["parts"]] == [
        ("vision", 1),
        ("train", 1),
        ("cpu", 2),
    ]

    done = cli("score", old, new, "--suite", suite, "-k", "bold")
    assert (done.returncode, done.stdout) == (2, "")
    assert f"No case counts for a score. {MARKUP} is broken" in done.stderr


def test_the_anchor_shows_a_drift_that_no_night_does(nights, workspace, cli):
    simulated = nights({"creeps": lambda night: 1.002**night, MARKUP: lambda night: 1 if night < 6 else None})
    simulated.run(1, 2)
    assert anchor_score(workspace.store, "cpu") is None

    simulated.run(6, 7)

    score = anchor_score(workspace.store, "cpu")
    assert (score.night, score.anchor, score.turnover) == (date(6), date(0), None)
    assert score.value == pytest.approx(1000 / 1.002**6, abs=0.5)
    text, markdown = (cli("score", "--format", format).stdout for format in ("text", "markdown"))
    assert text.startswith("cpu: 988 (988–988), slower over 1 case, with 1 left out")
    assert MARKUP in text
    assert r"| `[bold]a\|b[/] @all` | broken |" in markdown


def test_a_case_that_joins_or_leaves_is_named_beside_the_score_of_the_rest(nights, workspace):
    simulated = nights({"steady": lambda night: 1, "breaks": lambda night: 1 if night < 10 else None})
    simulated.run(1, 6)
    simulated.cases["new"] = lambda night: 1 if night else 4
    simulated.run(13)

    score = anchor_score(workspace.store, "cpu")

    assert score.value == pytest.approx(2000, abs=1)
    report = as_markdown(scores_document([score]))
    assert f"- joined: `since {date(6)}: new`\n- left: `since {date(6)}: breaks`" in report
    assert f"- the rest: `1000 on {date(6)}, 1000 now`" in report


def test_an_accepted_slowdown_still_counts(nights, workspace):
    simulated = nights({"slower": lambda night: 1 if night < 2 else 4, "steady": lambda night: 1})
    simulated.run(1, 2)
    decisions.accept(workspace.store, simulated.incidents()[0], "intended")
    simulated.run(6)

    score = anchor_score(workspace.store, "cpu")

    assert (score.anchor, score.cases, score.value) == (date(0), 2, pytest.approx(500, abs=1))
    assert scores_json([score, score])["cases"] == 4
    assert as_markdown(scores_document([score, score])).startswith("**All targets: 500")


def test_a_night_that_fails_its_self_check_gives_no_score(nights, workspace):
    simulated = nights({"steady": lambda night: 1})
    simulated.run(1, 6)
    simulated.bias = 3
    simulated.run(13)

    assert anchor_score(workspace.store, "cpu").night == date(6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((), "holds no score"), (("nightly:latest",), "Give two builds"), (("-k", "bert"), "Give two builds")],
)
def test_what_cannot_be_scored_is_an_error(cli, arguments, message):
    done = cli("score", *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
