"""The right commit, and few compilations, on a package with native code."""

import itertools
import json
import random
import shlex
from contextlib import contextmanager

import pytest

from tests import in_process, toy
from tests.bisection import histories
from tests.bisection.histories import NEW_FUNCTION, SLOW_C, SLOW_PYTHON
from tests.bisection.library import CORE, SUITE, C
from torchhound.bisection.journal import Journal
from torchhound.bisection.samplers import SuiteSampler, Trial
from torchhound.bisection.state import read_request
from torchhound.builds.workspace import Workspace
from torchhound.judge.verdicts import Verdict
from torchhound.report.bisection import bisection_document, bisection_json
from torchhound.report.markdown import as_markdown

pytestmark = pytest.mark.full  # they need a C compiler

cli = in_process.cli


def blamed(result):
    return {culprit.commits for culprit in result.culprits}


@pytest.mark.parametrize("planted", histories.ALL, ids=lambda planted: planted.name)
def test_the_guilty_commit_is_named(library, planted):
    # A quarter of the commits takes two halvings fewer.
    length, saved = (40, 0) if planted.name == "Native" else (10, 2 * (planted.most_compilations > 2))
    result, guilty = histories.play(library, planted, random.Random(planted.name), length)
    assert (result.outcome, blamed(result)) == ("found", guilty)
    assert result.compilations <= planted.most_compilations - saved


def test_a_night_names_a_python_commit_and_tries_its_revert_on_the_newest_wheel(
    real_library, index, cli, monkeypatch
):
    (real_library.folder / "suite.py").write_text(SUITE)
    monkeypatch.setenv("TORCHHOUND_SUITE", str(real_library.folder / "suite.py"))
    real_library.wheel(1)
    real_library.harmless(native=True)
    guilty = real_library.change(SLOW_PYTHON)
    for _ in range(2):
        real_library.change(("toy/unused.py", "# A note.\n"))
    for native in (True, False):
        real_library.harmless(native)
    real_library.wheel(2)
    real_library.harmless(native=False)
    real_library.wheel(3)
    toy.write_page(index.root, "cpu", "toy")
    Workspace().mirror("cpu").build(Workspace().mirror("cpu").latest())

    (incident,) = json.loads(cli("night", "2026-01-02", "--format", "json").stdout)["incidents"]

    (culprit,) = incident["bisection"]["culprits"]
    assert (culprit["commits"], incident["bisection"]["compilations"]) == ([guilty], 0)
    assert (culprit["revert"]["on"], culprit["revert"]["outcome"]) == ("nightly:2026-01-03", "removes")
    assert "reverting it on nightly:2026-01-03 removes" in cli("incidents", "show", incident["id"]).stdout
    store = Workspace().store
    (executed,) = store.keys(f"bisections/{incident['id']}/executed/")
    assert json.loads(store.read(executed))["names"] == [CORE]
    assert f"revert:{real_library.path}@{guilty}" in culprit["reproduce"]
    assert cli(*shlex.split(culprit["reproduce"])[1:]).returncode == 1


def test_the_files_that_a_case_runs_are_searched_first(library):
    good = library.wheel(1)
    for number in range(24):
        library.change(SLOW_PYTHON if number == 21 else ("toy/unused.py", "# A note.\n"))
    result = library.bisect(good, library.wheel(2))
    assert (blamed(result), result.builds) == ({(library.commits[22],)}, 4)  # with its parent and the ends


def test_a_dependency_that_no_commit_changed_is_named_with_both_versions(library):
    library.change(("pins/lift.txt", None))
    good = library.wheel(1, "lift==1.0")
    library.change(("docs/requirements.txt", "lift==1.0\n"))
    library.change(("docs/requirements.txt", "1.0", "2.0"))
    library.change(("pyproject.toml", "drag==1.0", "drag==1.5"))
    library.harmless(native=True)
    result = library.bisect(good, library.wheel(2, "lift==2.0"))
    assert (result.outcome, result.culprits, result.compilations) == ("environment", (), 0)
    assert result.reason == "the change comes with lift 1.0 → 2.0"


def test_a_changed_pin_is_reported_with_its_dependency(library):
    good = library.wheel(1)
    library.change(("pins/lift.txt", "1.0", "1.5"))
    guilty = library.change(("pyproject.toml", "drag==1.0", "drag==2.0"))
    library.change(("pyproject.toml", "# drag==2.0 is the newest.\n"))
    (culprit,) = library.bisect(good, library.wheel(2)).culprits
    assert (culprit.commits, culprit.dependency) == ((guilty,), "drag 1.0 → 2.0")
    assert culprit.revert.outcome == "removes"


def test_harmless_paths_are_not_compiled(library):
    good = library.wheel(1)
    paths = (".ci/lint.sh", "scripts/release.sh", "tools/testing/run.py", "docs/a.md", "aten/mps/Copy.mm")
    for path in paths:
        library.change((path, "1\n"))
    guilty = library.change(SLOW_C)
    for path in paths:
        library.change((path, "2\n"))
    result = library.bisect(good, library.wheel(2))
    assert (blamed(result), result.compilations) == ({(guilty,)}, 2)
    assert result.culprits[0].revert.outcome == "not_tried"


def test_a_crash_in_python_is_distinguished_from_an_overlay_that_cannot_run(library):
    good = library.wheel(1)
    library.change(NEW_FUNCTION, (CORE, "return 0.0", "return 0 * library.added()"))
    library.harmless(native=False)
    guilty = library.change((CORE, "return 0\n", "raise ValueError\n"))
    library.harmless(native=True)
    assert blamed(library.bisect(good, library.wheel(2), word="broken")) == {(guilty,)}


@pytest.mark.parametrize("slow", [SLOW_PYTHON, SLOW_C], ids=["Python", "native"])
def test_another_targets_culprit_is_tried_first(library, slow):
    good = library.wheel(1)
    (guilty,) = library.grow([[slow]], random.Random(0), length=12)
    bad = library.wheel(2)
    first, second = library.bisect(good, bad), library.bisect(good, bad, "other")
    assert blamed(first) == blamed(second) == {(guilty,)}
    assert second.builds == second.compilations == (2 if slow is SLOW_C else 0)
    assert first.builds > second.builds


@pytest.mark.parametrize(
    "slow", [SLOW_PYTHON, SLOW_C, ("pins/lift.txt", "1.0", "2.0")], ids=["Python", "native", "pin"]
)
def test_a_merge_is_searched_inside(library, slow):
    good = library.wheel(1)
    library.git("switch", "--quiet", "--create", "topic")
    library.change(("toy/before.py", "#\n"))
    guilty = library.change(slow)
    library.change(("toy/after.py", "#\n"))
    library.git("switch", "--quiet", "main")
    library.harmless(native=True)
    library.git("merge", "--quiet", "--no-ff", "--no-edit", "topic")
    merge = library.git("rev-parse", "HEAD")
    library.harmless(native=False)
    result = library.bisect(good, library.wheel(2))
    (culprit,) = bisection_json(result)["culprits"]
    assert (culprit["commits"], culprit["inside"]) == ([merge], [guilty])
    assert result.compilations == 0 or slow is SLOW_C
    assert guilty[:12] in as_markdown(bisection_document(result))


def test_native_code_that_fails_to_compile_twice_is_skipped(library):
    good = library.wheel(1)
    broken = library.change((C, "oops\n"))
    for _ in range(8):
        library.harmless(native=False)
    library.change((C, "oops\n", "\n"), SLOW_C)
    result = library.bisect(good, library.wheel(2))
    assert blamed(result) == {tuple(library.commits[library.commits.index(broken) :])}
    assert result.compilations == 4


def test_a_bisection_keeps_its_dependencies_when_new_ones_are_released(library, monkeypatch):
    library.change(("pyproject.toml", "drag==1.0", "drag"))
    for slow in ("1.8", "2.0"):
        (library.folder / f"releases/drag-{slow}-py3-none-any.whl").unlink()
    good = library.wheel(1)
    (guilty,) = library.grow([[SLOW_C]], random.Random(0), length=8)
    add_batch = Journal.add_batch

    def release_and_add(journal, batch):
        toy.make_wheel(
            library.folder / "releases",
            f"3.{len(journal.batches)}",
            f"COST = {len(journal.batches)}",
            name="drag",
        )
        add_batch(journal, batch)

    monkeypatch.setattr(Journal, "add_batch", release_and_add)
    (culprit,) = library.bisect(good, library.wheel(2)).culprits
    assert culprit.commits == (guilty,)
    assert {pin.requirement for pin in culprit.treatment.pins} == {"drag==1.5", "lift==1.0"}
    assert read_request(Workspace().store, "incident").wheels[0].pins is None


def test_a_case_whose_share_came_out_low_gets_no_search_of_its_own(library, caplog):
    good = library.wheel(1)
    (guilty,) = library.grow([[SLOW_PYTHON]], random.Random(0), length=8)
    signals = [
        Verdict(case, "latency", "regressed", None, None, "s", ratio, None, None, pairs=6, floor=0.02)
        for case, ratio in (("first", 40.0), ("overrated", 30.0))
    ]
    caplog.set_level("INFO")
    (culprit,) = library.bisect(good, library.wheel(2), more_signals=signals).culprits
    assert (culprit.commits, len(culprit.cases)) == ((guilty,), 3)
    assert (caplog.text.count("Bisecting "), caplog.text.count("Swapping the Python")) == (2, 1)


def test_a_faint_second_metric_of_a_case_with_a_culprit_takes_few_pairs(library, monkeypatch):
    good = library.wheel(1)
    guilty = library.change(SLOW_PYTHON)
    open_pairs, noise = SuiteSampler.open, itertools.cycle([0.07, -0.03])

    @contextmanager
    def faint(sampler, *arguments):
        with open_pairs(sampler, *arguments) as take_pair:
            yield lambda signals: [
                Trial(next(noise)) if each.metric == "first_call" else take_pair([each])[0]
                for each in signals
            ]

    monkeypatch.setattr(SuiteSampler, "open", faint)
    second = Verdict(
        "work", "first_call", "regressed", None, None, "s", 1.09, None, None, pairs=6, floor=0.02
    )
    result = library.bisect(good, library.wheel(2), more_signals=[second])
    assert (blamed(result), result.unexplained) == ({(guilty,)}, ())
    assert result.measurements < 200
