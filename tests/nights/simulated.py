"""Nights through the real plans, store, judge and incidents, with made-up samples in place of processes."""

import datetime as dt
import math
import random
from contextlib import nullcontext
from dataclasses import replace
from unittest import mock

from torchhound.base.errors import TorchhoundError
from torchhound.incidents.records import read_incidents
from torchhound.judge.screen import glance
from torchhound.judge.verdicts import in_doubt
from torchhound.measure.machine import this_machine
from torchhound.nights import sequence
from torchhound.nights.plan import plan_night
from torchhound.nights.runs import NightRun
from torchhound.records.jobs import Completion
from torchhound.records.results import ArmResult, Case, CaseResult, Pair, Screening
from torchhound.store.experiments import complete_experiment
from torchhound.store.jobs import completion_key
from torchhound.store.samples import ARMS, Conditions, write_result
from torchhound.store.screens import encode_screen, screen_key
from torchhound.store.uninstallable import note_uninstallable

START = dt.date(2026, 3, 2)  # a Monday, so the anchor is measured on nights 6, 13, 20 and 27


def date(night):
    return START + dt.timedelta(days=night)


def number(day):
    return (day - START).days


def night_of(build):
    return number(dt.date.fromisoformat(build.name.removeprefix("nightly:")))


def step(first, end=1000, to=1.2):
    return lambda night: to if first <= night < end else 1


def spans(incidents):
    return [(each.cases, number(each.control), number(each.night), each.state) for each in incidents]


class Nights:
    """`cases` maps a name to its seconds on each night's build: None for a crash, or an error's text."""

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
        self.failing_jobs = set()
        """By role and shard."""
        self.outputs = {}
        """What a case returns on each night's build. None cannot be compared."""
        self.calls = {}
        """The Python calls of a case on each night's build."""
        self.is_screened = False
        """Whether the suite counts as large enough for the screen."""
        self.packages = lambda night: {}
        """The dependencies of each night's build, with their versions."""
        self.wheels = {}
        self.keeps_summaries = True
        self._index = index
        self._published = -1
        self._random = random.Random(seed)

    def publish(self, night):
        while self._published < night:
            self._published += 1
            self.wheels[self._published] = self._index.publish(
                date(self._published), code=f"NIGHT = {self._published}"
            )

    def night_run(self, night, run="scheduled", backfill=False):
        self.publish(night)
        return NightRun("cpu", date(night), f"{run}-{night}", backfill)

    def plan(self, night, **how):
        night_run = self.night_run(night, **how)
        return night_run, plan_night(self.workspace, night_run)

    def run(self, *nights, **how):
        """Returns the last night. Only that one writes the pages' summaries, which takes a while."""
        for night in nights:
            skipping = mock.patch.object(sequence, "refresh_summaries")
            with nullcontext() if night == nights[-1] and self.keeps_summaries else skipping:
                self.conclusion = sequence.run_night(
                    self.workspace, self.night_run(night, **how), self.measure
                )
            self.announced += self.conclusion.announced
            sequence.mark_reported(self.workspace.store, self.conclusion)
        return self.conclusion.night

    def incidents(self):
        return read_incidents(self.workspace.store)

    def measure(self, job, workspace=None):
        if self.workspace.store.exists(completion_key(job)):
            return
        for build in (job.control, job.treatment):
            if night_of(build) in self.uninstallable:
                note_uninstallable(self.workspace.store, job, build, f"Cannot install {build.name}.")
                raise TorchhoundError(f"Cannot install {build.name}.")
        if (job.role, job.shard) in self.failing_jobs:
            raise TorchhoundError("The node went away.")
        if job.run.endswith("second look"):
            self.second_looks.append(job)
        wanted = job.selection.names
        names = sorted(name for name in self.cases if wanted is None or name in wanted)[
            : job.selection.sample
        ]
        tests, names = max(len(names), 1) * job.comparisons, names[job.shard :: job.shards]
        host = "two" if "one" in job.avoid else "one"
        machine = this_machine("cpu").model_copy(update={"processor": self.processor, "host": host})
        machine = machine.model_copy(update={"counter": "Valgrind 3.19.0" if job.instructions else None})
        packages = {arm: self.packages(night_of(getattr(job, arm))) for arm in ARMS}
        conditions, passed = Conditions(machine=machine, **packages), []
        for name in names:
            result = CaseResult(Case(name, self.definition, instructions=job.instructions))
            bias = self.quirks.get((host, name), self.bias)
            if self._passes_screen(job, name):
                times = ((self.cases[name](night_of(build)),) * 5 for build in (job.control, job.treatment))
                passed.append(replace(result, screening=Screening(*times)))
                continue
            while in_doubt(result, job.policy(tests)):
                arms = self._arm(name, job.control, 1), self._arm(name, job.treatment, bias)
                if job.instructions:
                    arms = [replace(arm, samples={"instructions": arm.samples["latency"]}) for arm in arms]
                result = CaseResult(result.case, (*result.pairs, Pair(*arms, self._output(name, job, arms))))
            write_result(self.workspace.store, job, result, conditions)
        if passed:
            self.workspace.store.create(screen_key(job), encode_screen(job, passed, conditions))
        complete_experiment(self.workspace.store, job, Completion(cases=tuple(names), tests=tests))

    def _passes_screen(self, job, name):
        if not self.is_screened or job.selection.sample or any(each.case == name for each in job.watched):
            return False
        control, treatment = (self.cases[name](night_of(build)) for build in (job.control, job.treatment))
        return bool(control and treatment) and glance(Screening((control,), (treatment,))).passes

    def _output(self, name, job, arms):
        if name not in self.outputs or any(arm.status != "ok" for arm in arms):
            return None
        control, treatment = (self.outputs[name](night_of(build)) for build in (job.control, job.treatment))
        return (
            "uncompared" if None in (control, treatment) else "same" if control == treatment else "different"
        )

    def _arm(self, name, build, bias):
        seconds = self.cases[name](night_of(build))
        if seconds is None:
            return ArmResult("crash", "the process was killed by SIGSEGV")
        if isinstance(seconds, str):
            return ArmResult("error", seconds)
        if seconds is NotImplemented:
            return ArmResult("unsupported", "NotImplementedError: it needs a GPU")
        wobble = math.exp(self._random.gauss(0, self.noise.get(name, 0.02) / math.sqrt(2)))
        counts = {"python_calls": (self.calls[name](night_of(build)),)} if name in self.calls else {}
        return ArmResult(samples={"latency": (seconds * bias * wobble / self.machine_speed,) * 5, **counts})
