"""Incidents and culprits, stored as nights and bisections store them."""

import datetime as dt

from tests.nights.simulated import date
from torchhound.bisection.state import BisectionRequest, save_request, save_result
from torchhound.incidents.model import Incident, Recovery
from torchhound.incidents.records import claim_announcement, record_ending, record_signals
from torchhound.judge.rows import Row
from torchhound.judge.verdicts import Verdict
from torchhound.records.bisection import BisectionResult, CaseEffect, Commit, Culprit
from torchhound.records.build import Build, Wheel
from torchhound.records.explanation import Operator, OperatorCost
from torchhound.records.jobs import Job, Selection
from torchhound.settings.model import Bisecting

CULPRIT = "c" * 40


def row(case, control=1, night=2, word="regressed"):
    verdict = Verdict(case, "latency", word, 1.0, 1.2, "s", 1.2, 1.18, 1.22, 6)
    return Row(date(night), date(control), "night", verdict, "a processor")


def incident(target="cpu", cases=("hit",), control=1, night=2, kind="time"):
    signals = tuple(row(case, control, night) for case in cases)
    return Incident(target, kind, date(control), date(night), signals)


def build(day):
    wheel = Wheel(filename=f"toy-1.0.dev{day:%Y%m%d}-py3-none-any.whl", sha256="0" * 64)
    return Build(name=f"nightly:{day}", wheel=wheel, commit=f"{day:%Y%m%d}" * 5)


def announce(store, *arguments, **how):
    one = incident(*arguments, **how)
    builds = {"control": build(one.control), "treatment": build(one.night)}
    job = Job(
        run="r", role="night", target=one.target, date=one.night, selection=Selection(suite="quick"), **builds
    )
    record_signals(store, one)
    save_request(store, one.id, BisectionRequest(workload=job, limits=Bisecting(), repo=None))
    claim_announcement(store, one, "r")
    return one


def recover(store, one):
    record_ending(store, one, Recovery(date(9), date(9)))


def blame(store, one, text="Check the input", bisection=None):
    when = dt.datetime(2026, 3, 3, tzinfo=dt.UTC)
    culprit = Culprit(
        commits=(CULPRIT,),
        probability=0.999,
        ratio=1.2,
        control=build(one.control),
        treatment=build(one.night),
        cases=(CaseEffect(case=one.cases[0], metric="latency", pairs=6, ratio=1.2, low=1.1, high=1.3),),
        details=(Commit(hash=CULPRIT, subject=text, author=text, date=when, pull_request=7, files=(text,)),),
        operators=(
            Operator(
                name="aten::isfinite", control=OperatorCost(), treatment=OperatorCost(seconds=0.2, count=1)
            ),
        ),
    )
    save_result(store, bisection or one.id, BisectionResult(outcome="found", culprits=(culprit,)))
