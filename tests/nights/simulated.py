"""Nights through the real plans, store, judge and incidents, with made-up samples in place of processes."""

import datetime as dt
import math
import random

from torchhound.judge.verdicts import in_doubt
from torchhound.measure.jobs import Completion
from torchhound.measure.machine import this_machine
from torchhound.measure.results import ArmResult, Case, CaseResult, Pair
from torchhound.nights import conclude
from torchhound.nights.plan import NightRun, plan_night
from torchhound.nights.summaries import refresh_summaries
from torchhound.store.experiments import complete_experiment
from torchhound.store.incidents import read_incidents
from torchhound.store.samples import Conditions, write_result

START = dt.date(2026, 3, 2)  # a Monday, so the anchor is measured on nights 6, 13, 20 and 27


def date(night):
    return START + dt.timedelta(days=night)


def number(day):
    return (day - START).days


def step(first, end=1000, to=1.2):
    return lambda night: to if first <= night < end else 1


def spans(incidents):
    return [(each.cases, number(each.control), number(each.night), each.state) for each in incidents]


class Nights:
    """`cases` maps a name to its seconds on each night's build, which are None where it crashes."""

    def __init__(self, workspace, index, cases, noise=None, seed=0):
        self.workspace = workspace
        self.cases = cases
        self.noise = noise or {}
        self.announced = []
        self.processor = "first"
        self.definition = "first"
        self.machine_speed = 1
        self.bias = 1
        """How much slower this machine makes the treatment, whatever it is."""
        self.uninstallable = set()
        """The nights whose wheels fail every job that needs them."""
        self.quirks = {}
        """The same, by node and case. A job runs on the node `one` unless it must avoid it."""
        self.second_looks = []
        self._index = index
        self._published = -1
        self._random = random.Random(seed)

    def plan(self, night, run="scheduled", backfill=False):
        while self._published < night:
            self._published += 1
            self._index.publish(date(self._published), code=f"NIGHT = {self._published}")
        night_run = NightRun("cpu", date(night), f"{run}-{night}")
        return night_run, plan_night(self.workspace, night_run, backfill)

    def run(self, *nights, **how):
        store = self.workspace.store
        for night in nights:
            night_run, plan = self.plan(night, **how)
            possible = [job for job in plan.jobs if self._installs(job)]
            for job in possible:
                self.measure(job)
            if possible != plan.jobs:
                judged = None
                continue
            for job in conclude.second_look(self.workspace, night_run):
                self.second_looks.append(job)
                self.measure(job)
            judged = conclude.judge_night(store, night_run)
            if judged.is_sound:
                touched = conclude.update_incidents(store, judged)
                self.announced += (
                    [] if how.get("backfill") else conclude.raise_alerts(self.workspace, judged, touched)
                )
        refresh_summaries(store, "cpu", date(night))
        return judged

    def incidents(self):
        return read_incidents(self.workspace.store)

    def _installs(self, job):
        return not {job.control.name, job.treatment.name} & {f"nightly:{date(n)}" for n in self.uninstallable}

    def measure(self, job):
        wanted = job.selection.names
        names = sorted(name for name in self.cases if wanted is None or name in wanted)[
            : job.selection.sample
        ]
        tests = max(len(names), 1) * job.comparisons
        host = "two" if "one" in job.avoid else "one"
        machine = this_machine("cpu").model_copy(update={"processor": self.processor, "host": host})
        for name in names:
            result, bias = CaseResult(Case(name, self.definition)), self.quirks.get((host, name), self.bias)
            while in_doubt(result, job.judging.policy(tests)):
                arms = self._arm(name, job.control, 1), self._arm(name, job.treatment, bias)
                result = CaseResult(result.case, (*result.pairs, Pair(*arms)))
            write_result(
                self.workspace.store, job, result, Conditions(machine=machine, control={}, treatment={})
            )
        complete_experiment(self.workspace.store, job, Completion(cases=tuple(names), tests=tests))

    def _arm(self, name, build, bias):
        seconds = self.cases[name](number(dt.date.fromisoformat(build.name.removeprefix("nightly:"))))
        if seconds is None:
            return ArmResult("crash", "the process was killed by SIGSEGV")
        wobble = math.exp(self._random.gauss(0, self.noise.get(name, 0.02) / math.sqrt(2)))
        return ArmResult(samples={"latency": (seconds * bias * wobble / self.machine_speed,) * 5})
