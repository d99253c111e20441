"""Short histories in which swapping files or dependencies could blame the wrong commit, or miss one."""

import datetime as dt

import pytest

from tests import toy
from tests.bisection.histories import NEW_FUNCTION, SLOW_C, SLOW_PYTHON
from tests.bisection.library import CORE, C
from tests.bisection.shortcuts import ask_in_place_of_timing
from torchhound.builds.workspace import Workspace

pytestmark = pytest.mark.full  # they need a C compiler

NEEDS_NEW_LIFT = (CORE, "return 0\n", "return lift.NEW\n")


def blamed(result):
    return {culprit.commits for culprit in result.culprits}


def test_a_crash_is_not_blamed_on_a_commit_that_worked_with_its_own_native_code(library):
    good = library.wheel(1)
    library.change(NEW_FUNCTION)
    library.change((CORE, "return 0\n", "return 0 * library.added()\n"))
    guilty = library.change((C, "int added(", "int renamed("))
    assert blamed(library.bisect(good, library.wheel(2), word="broken")) == {(guilty,)}


def test_a_small_python_commit_does_not_hide_the_native_one_that_adds_to_it(library):
    library.change((C, "int extra(void) { return 1; }\n"), (CORE, "return 0.0", "return 3.0"))
    good = library.wheel(1)
    library.change((CORE, "return 0\n", "return library.extra()\n"))
    large = library.change((C, "extra(void) { return 1; }", "extra(void) { return 11; }"))
    assert blamed(library.bisect(good, library.wheel(2))) == {(large,)}


def test_a_commit_to_the_packaging_is_found(library):
    good = library.wheel(1)
    guilty = library.change(
        ("backend.py", "wheel.write(path)", "'optional' in path.parts or wheel.write(path)")
    )
    library.harmless(native=False)
    assert blamed(library.bisect(good, library.wheel(2))) == {(guilty,)}


def test_a_pin_that_was_reverted_is_blamed_on_its_second_landing(library):
    good = library.wheel(1)
    library.git("revert", "--no-edit", library.change(("pins/lift.txt", "1.0", "2.0")))
    guilty = library.change(("pins/lift.txt", "1.0", "2.0"))
    assert blamed(library.bisect(good, library.wheel(2))) == {(guilty,)}


def test_a_commit_that_moves_work_into_a_dependency_is_innocent(library):
    library.change(SLOW_PYTHON)
    good = library.wheel(1)
    library.change((CORE, "return 4\n", "return 0\n"), ("pins/lift.txt", "1.0", "2.0"))
    guilty = library.change((CORE, "return 0.0", "return 5.0"))
    result = library.bisect(good, library.wheel(2))
    assert (blamed(result), result.compilations) == ({(guilty,)}, 0)


def test_a_pin_that_cannot_be_swapped_back_is_compiled_with_each_of_its_versions(library):
    for version in ("1.8", "2.0"):
        toy.make_wheel(library.folder / "releases", version, "COST = 4\nNEW = 0", name="lift")
    library.change(("pins/lift.txt", None), (".ci/pins/lift.txt", "1.0\n"))
    good = library.wheel(1, "lift==1.0")
    guilty = library.change((".ci/pins/lift.txt", "1.0", "1.8"))
    library.change((".ci/pins/lift.txt", "1.8", "2.0"))
    library.change(NEEDS_NEW_LIFT)
    assert blamed(library.bisect(good, library.wheel(2, "lift==2.0"))) == {(guilty,)}


def test_a_dependency_that_costs_little_does_not_end_the_search(library):
    toy.make_wheel(library.folder / "releases", "1.5", "COST = 0.4\nNEW = 0", name="lift")
    library.change(("pins/lift.txt", None))
    good = library.wheel(1, "lift==1.0")
    guilty = library.change(SLOW_C)
    library.change(NEEDS_NEW_LIFT)
    assert blamed(library.bisect(good, library.wheel(2, "lift==1.5"))) == {(guilty,)}


def test_a_merge_of_main_into_the_branch_is_not_listed_inside(library):
    library.git("branch", "topic")
    library.change(SLOW_PYTHON)
    good = library.wheel(1)
    library.git("switch", "--quiet", "topic")
    library.change(("toy/before.py", "#\n"))
    library.git("merge", "--quiet", "--no-ff", "--no-edit", "main")
    guilty = library.change(("toy/table.json", "0", "9"))
    library.git("switch", "--quiet", "main")
    library.git("merge", "--quiet", "--no-ff", "--no-edit", "topic")
    (culprit,) = library.bisect(good, library.wheel(2)).culprits
    assert culprit.inside == (guilty,)


def test_a_revert_that_leaves_generated_code_in_place_is_not_reported_as_useless(library):
    good = library.wheel(1)
    guilty = library.change(("toy/make_code.py", "0", "4"))
    library.harmless(native=False)
    (culprit,) = library.bisect(good, library.wheel(2)).culprits
    assert (culprit.commits, culprit.revert.outcome) == ((guilty,), "not_tried")


def test_a_recipe_that_is_slower_than_the_wheels_takes_no_more_compilations(library):
    flag = '"-fPIC", "-DBASE=" + ("1" if "TOY_VERSION" in os.environ else "3"),'
    library.change(
        ("backend.py", '"-fPIC",', flag), (C, "base(void) { return 1;", "base(void) { return BASE;")
    )
    good = library.wheel(1)
    library.harmless(native=True)
    library.change(NEW_FUNCTION)
    guilty = library.change((CORE, "return 0\n", "return library.added()\n"))
    library.harmless(native=True)
    result = library.bisect(good, library.wheel(2))
    assert (blamed(result), result.compilations) == ({(guilty,)}, 2)


def test_a_compiled_commit_gets_a_pin_that_only_the_nightly_index_has(real_library, index, pip, monkeypatch):
    library = real_library
    ask_in_place_of_timing(monkeypatch)
    for name, version in (("drag", "1.0"), ("lift", "1.0"), ("lift", "1.5"), ("lift", "1.6")):
        toy.make_wheel(index.root / "cpu", version, "COST = 0", name=name)
    (library.folder / "empty").mkdir()
    pip(index_url=(library.folder / "empty").as_uri())
    library.wheel(1)
    library.change(("pins/lift.txt", "1.0", "1.5"))
    guilty = library.change(SLOW_C)
    library.change(("pins/lift.txt", "1.5", "1.6"))
    library.wheel(2)
    for package in ("toy", "lift", "drag"):
        toy.write_page(index.root, "cpu", package)
    for day in (1, 2):
        Workspace().prepare_nightly("cpu", dt.date(2026, 1, day))
    assert blamed(library.bisect("nightly:2026-01-01", "nightly:2026-01-02")) == {(guilty,)}


def test_with_no_repo_the_dependency_is_named_and_no_commit_is_cleared(library, monkeypatch):
    monkeypatch.delenv("TORCHHOUND_REPO")
    good = library.wheel(1)
    library.change(("pins/lift.txt", "1.0", "2.0"))
    result = library.bisect(good, library.wheel(2))
    assert [(each.commits, each.dependency) for each in result.culprits] == [((), "lift 1.0 → 2.0")]
    assert "`repo`" in result.reason
