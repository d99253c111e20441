"""Explanations of planted changes, from real workers, with no torch."""

import json

import pytest

from tests import in_process, toy
from tests.pages.reader import HOSTILE, Page
from torchhound.builds.workspace import Workspace
from torchhound.comparisons.comparison import plan_comparison
from torchhound.explanations.explain import explain
from torchhound.pages.rendering import report_html
from torchhound.records.results import Case
from torchhound.report.comparison import Report
from torchhound.report.phrases import BuildSummary

cli = in_process.cli

OLD = """\
import time

def tiny(number):
    return number

class Model:
    def forward(self):
        return None

class Other:
    def forward(self):
        return None

def pause(seconds):
    time.sleep(seconds)

def busy():
    return None

def small_calls():
    return None

def sleeps():
    pause(0)

def comprehension():
    return None

def method():
    return Model().forward(), Other().forward()

def generator():
    yield 1

def import_late():
    return None
"""
NEW = """\
import time

# Every line below has moved.

def tiny(number):
    return number

def audit():
    end = time.perf_counter() + 0.002
    while time.perf_counter() < end:
        pass

def check_each():
    for number in range(2000):
        tiny(number)

class Model:
    def forward(self):
        return None

class Other:
    def forward(self):
        sorted(range(100_000), reverse=True)

def pause(seconds):
    time.sleep(seconds)

def busy():
    audit()

def small_calls():
    check_each()

def sleeps():
    pause(0.005)

def comprehension():
    sum(number for number in [each for each in range(2000)])

def method():
    return Model().forward(), Other().forward()

def generator():
    time.sleep(0.005)
    yield 1

def import_late(done=[]):
    if not done:
        done.append(time.sleep(0.05))
"""
SUITE = """
import os, toy

for name in "busy small_calls sleeps comprehension method generator import_late".split():
    globals()[f"bench_{name}"] = lambda name=name: getattr(toy, name)

def bench_exclusive():
    import socket
    held = socket.socket(socket.AF_UNIX)
    held.bind("\\0" + os.getcwd()[-90:])
    return lambda: (held, toy.busy())

def bench_crashes():
    return os.abort
"""


def line_of(text):
    return NEW.splitlines().index(text) + 1


@pytest.fixture
def builds(tmp_path, suite):
    suite.write_text(SUITE)
    return [str(toy.make_wheel(tmp_path, version, code)) for version, code in (("1", OLD), ("2", NEW))]


def test_each_kind_of_planted_change_comes_first(builds, suite):
    job = plan_comparison(Workspace(), "run", *builds, suite=str(suite))
    names = ("busy", "small_calls", "sleeps", "comprehension", "method", "generator", "exclusive", "crashes")
    subjects = [*((Case(name), "latency") for name in names), (Case("import_late"), "first_call")]

    found = {each.case: each for each in explain(job, Workspace(), subjects)}

    assert "SIGABRT" in found.pop("crashes").problem
    first = {case: each.changes[0] for case, each in found.items()}
    assert {case: (each.name, each.edit) for case, each in first.items()} == {
        "busy": ("audit", "new"),
        "small_calls": ("check_each", "new"),
        "sleeps": ("pause", ""),
        "comprehension": ("comprehension", "edited"),
        "method": ("Other.forward", "edited"),
        "generator": ("generator", "edited"),
        "exclusive": ("audit", "new"),
        "import_late": ("import_late", "edited"),
    }
    audit, pause = first["busy"], first["sleeps"]
    assert (audit.file, audit.line) == ("toy/__init__.py", line_of("def audit():"))
    assert (audit.control, audit.calls) == (0, (0, 1))
    assert audit.treatment > 0.0019
    assert (pause.caller.name, pause.caller.edited_line) == ("sleeps", line_of("    pause(0.005)"))
    assert found["import_late"].span == "first calls"
    assert [box.name for box in found["busy"].flame if box.gained > 0] == ["all", "busy", "audit"]
    build, hostile = BuildSummary("a build"), found["busy"].model_copy(update={"case": HOSTILE})
    page = Page(report_html(Report("", [], build, build, explanations=[hostile])))
    assert f"{HOSTILE}: where the time of one call changed" in page.text
    assert {"class": "slower cause edited"} in page.all("g")
    assert not page.all("img")


def test_ab_explains_the_cases_that_changed(cli, tmp_path, suite):
    slower = toy.source(body="audit()") + "\ndef audit():\n    time.sleep(0.005)\n"
    arguments = toy.make_wheel(tmp_path, "1"), toy.make_wheel(tmp_path, "2", slower), "--suite", suite

    done = cli("ab", *arguments, "-k", "work", "--explain", "--format", "json")

    assert done.returncode == 1
    (explanation,) = json.loads(done.stdout)["explanations"]
    first = explanation["changes"][0]
    assert (explanation["case"], first["name"]) == ("work", "audit (toy/__init__.py:15)")
    assert (first["control"], first["unit"], first["function"]) == (0, "s", "audit")
    assert first["treatment"] > 0.004


def test_a_failure_to_profile_keeps_the_verdict(cli, tmp_path, suite, monkeypatch):
    monkeypatch.setattr("torchhound.measure.pairs.PairRunner.visit", lambda *_: 1 / 0)
    builds = toy.make_wheel(tmp_path, "1"), toy.make_wheel(tmp_path, "2", toy.source(work=10))

    done = cli("ab", *builds, "--suite", suite, "-k", "work", "--explain")

    assert done.returncode == 1
    assert "regressed" in done.stdout
    assert "work could not be profiled\nerror        ZeroDivisionError" in done.stdout
