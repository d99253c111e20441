"""A made-up store of one target over many nights, in the product's own formats.

Past nights get their plans, summaries and records. Only the nights that are judged for real get samples.
"""

import datetime as dt
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyarrow.compute import field

from torchhound.base.ids import digest
from torchhound.bisection.state import BisectionRequest, Signal, save_request, save_result
from torchhound.incidents import records as incidents
from torchhound.incidents.model import Acceptance, Incident, Recovery
from torchhound.judge.score import Anchored
from torchhound.judge.table import IS_NIGHT, IS_SIGNAL, SCHEMA, is_among, to_rows
from torchhound.measure.machine import this_machine
from torchhound.nights.plan import plan_night
from torchhound.nights.runs import NightRun
from torchhound.nights.summaries import refresh_summaries
from torchhound.notify.notifiers import claim_notification
from torchhound.notify.pending import pending
from torchhound.records.bisection import BisectionResult, Culprit
from torchhound.records.jobs import Completion
from torchhound.records.results import ArmResult, Case, CaseResult, Pair
from torchhound.settings.model import Bisecting
from torchhound.store.experiments import complete_experiment
from torchhound.store.records import create_record
from torchhound.store.samples import Conditions, write_result
from torchhound.store.verdicts import write_summary

TARGET = "cpu"
PAIRS, TURNS = 8, 20
SLOWDOWN = 1.1
_KINDS = ("train", "eval")
_PACKAGES = {f"package-{number}": "1.2.3" for number in range(25)}


class LargeStore:
    """Every third night, one case gets slower for four nights. One in twenty stays so, and is accepted."""

    def __init__(self, workspace, index, series, nights, last):
        self.workspace, self._index = workspace, index
        self.dates = [last - dt.timedelta(days=back) for back in range(nights, -1, -1)]
        self.cases = self._case_names(series)
        self._random = np.random.default_rng(0)
        self._seconds = self._random.lognormal(-4, 1.5, len(self.cases))
        self._bytes = self._random.lognormal(20, 0.5, len(self.cases))
        self._definitions = [digest(case) for case in self.cases]
        calls = self._random.integers(100, 100_000, len(self.cases)).tolist()
        counts = [[{"count": "python_calls", "control": each, "treatment": each}] for each in calls]
        self._counts = pa.array(counts + [None] * len(counts), SCHEMA.field("counts").type)
        self._machine = this_machine("cpu")
        # By night: the case, and the night on which it is fast again.
        self._faults = {
            night: (night * 7 % len(self.cases), None if night % 60 == 0 else night + 4)
            for night in range(3, nights + 1, 3)
        }

    def _case_names(self, series):
        return [f"test_{_KINDS[n % 2]}[model_{n // 2:04}-eager-float32]" for n in range(series // 2)]

    def run(self, night):
        return NightRun(TARGET, self.dates[night], f"scheduled-{self.dates[night]}")

    def write_past(self, nights):
        """Nights 1 to `nights`. Returns the plan that they all share."""
        store, mirror = self.workspace.store, self.workspace.mirror("cpu")
        baselines = [night + 1 for night, (_, end) in self._faults.items() if end is None]
        kept = [self.dates[0], *self.dates[-100:], *(self.dates[night] for night in baselines)]
        for date in kept:
            self._index.publish(date, code=f"NIGHT = '{date}'")
        for date in kept:
            mirror.build(date)
        plan = plan_night(self.workspace, replace(self.run(nights), is_backfill=True))
        doubted = []
        for night in range(1, nights + 1):
            run, tables, score = self.run(night), [self._verdicts(night, "night", night - 1)], None
            if doubted:
                tables.append(self._verdicts(night, "follow_up", night - 2).filter(is_among("case", doubted)))
            doubted = tables[0].filter(field("verdict") == "inconclusive")["case"].to_pylist()
            if run.night.isoweekday() == 7:
                tables.append(self._verdicts(night, "anchor", 0))
                score = Anchored(1000, 998, 1002, len(self.cases), run.night, self.dates[0])
            tables.append(self._verdicts(night - 1, "self_check", night - 1).slice(0, 4))
            write_summary(store, TARGET, run.night, run.run, pa.concat_tables(tables), score)
            create_record(store, run.key, plan)
            if night in self._faults:
                self._record_incident(night, tables[0], plan.jobs[-1], nights)
                if night % 30 == 0:
                    self._tell(run.night)
            if night == nights or self.dates[night + 1].day == 1:
                refresh_summaries(store, TARGET, run.night)
        self._tell(self.dates[nights])
        return plan

    def write_samples(self, plan, only=None):
        """What the jobs of a night would store. With `only`, the samples of other cases are left out."""
        store = self.workspace.store
        conditions = Conditions(machine=self._machine, control=_PACKAGES, treatment=_PACKAGES)
        for job in plan.jobs:
            wanted = job.selection.names
            numbers = [n for n, case in enumerate(self.cases) if wanted is None or case in wanted]
            numbers = numbers[: job.selection.sample]
            tests, numbers = 2 * len(numbers) * job.comparisons, numbers[job.shard :: job.shards]
            numbers = [n for n in numbers if only is None or self.cases[n] in only]
            nights = [
                self.dates.index(dt.date.fromisoformat(b.name[-10:])) for b in (job.control, job.treatment)
            ]
            levels = [self._levels(night) for night in nights]
            with ThreadPoolExecutor(2) as pool:
                writes = [
                    pool.submit(write_result, store, job, self._result(number, levels), conditions)
                    for number in numbers
                ]
            for write in writes:
                write.result()
            cases = tuple(self.cases[number] for number in numbers)
            complete_experiment(store, job, Completion(cases=cases, tests=tests))

    def _levels(self, night):
        levels = self._seconds.copy()
        for start, (case, end) in self._faults.items():
            if start <= night and (end is None or night < end):
                levels[case] *= SLOWDOWN
        return levels

    def _result(self, number, levels):
        def arm(level):
            turns = tuple((level[number] * self._random.lognormal(0, 0.01, TURNS)).tolist())
            return ArmResult(
                samples={"latency": turns, "cpu_time": turns, "host_memory": (self._bytes[number],)}
            )

        pairs = tuple(Pair(*map(arm, levels), "same", seconds=1.0) for _ in range(PAIRS))
        return CaseResult(Case(self.cases[number], self._definitions[number]), pairs)

    def _verdicts(self, night, role, control):
        count, noise = 2 * len(self.cases), self._random.lognormal
        before, after = (np.concatenate([self._levels(each), self._bytes]) for each in (control, night))
        ratio = after / before * noise(0, 0.003, count)
        treatment = after * noise(0, 0.015, count)
        in_doubt = (self._random.random(count) < 0.01) & (role in ("night", "anchor"))
        words = [ratio > 1.05, ratio < 0.95, in_doubt], ["regressed", "improved", "inconclusive"]
        same = {"night": self.dates[night], "role": role, "control_date": self.dates[control], "detail": ""}
        same |= {
            "machine_class": self._machine.machine_class,
            "host": "node-1",
            "pairs": PAIRS,
            "floor": 0.02,
            "failures": 0,
        }
        columns = {name: pa.repeat(value, count) for name, value in same.items()} | {
            "case": self.cases * 2,
            "definition": self._definitions * 2,
            "metric": np.repeat(["latency", "host_memory"], len(self.cases)),
            "unit": np.repeat(["s", "B"], len(self.cases)),
            "verdict": np.select(*words, "unchanged"),
            "control": treatment / ratio,
            "treatment": treatment,
            "ratio": ratio,
            "low": ratio / noise(0.015, 0.002, count),
            "high": ratio * noise(0.015, 0.002, count),
            "detectable": noise(-3.5, 0.2, count),
            "seconds": np.tile(noise(2, 0.3, len(self.cases)), 2),
            "counts": self._counts,
        }
        return pa.table(columns).select(SCHEMA.names).cast(SCHEMA)

    def _record_incident(self, night, table, job, newest):
        store, signals = self.workspace.store, tuple(to_rows(table, IS_NIGHT & IS_SIGNAL))
        incident = Incident(TARGET, "time", self.dates[night - 1], self.dates[night], signals)
        incidents.record_signals(store, incident)
        incidents.claim_announcement(store, incident, job.run)
        store.create(f"bisections/_scheduled/{incident.id}", b"")
        looked_for = tuple(Signal.of(row.verdict) for row in signals)
        wheels = job.control, job.treatment
        request = BisectionRequest(
            workload=job, limits=Bisecting(), repo=None, signals=looked_for, wheels=wheels
        )
        save_request(store, incident.id, request)
        builds = {"control": job.control, "treatment": job.treatment}
        culprit = Culprit(commits=(digest(night) * 2,), probability=0.99, ratio=SLOWDOWN, cases=(), **builds)
        save_result(store, incident.id, BisectionResult(outcome="found", culprits=(culprit,)))
        if (end := self._faults[night][1]) is None:
            incidents.record_ending(store, incident, Acceptance("Intended", self.dates[night + 1]))
        elif end <= newest:
            recovery = Recovery(self.dates[end], self.dates[end])
            incidents.record_ending(store, replace(incident, recovery=recovery), recovery)

    def _tell(self, today):
        for news in pending(self.workspace.store, TARGET, today):
            claim_notification(self.workspace.store, news.name)


class WideStore(LargeStore):
    """Nights of the suite `wide`, where most cases only pass the screen.

    The last fault is still open, and slows 600 cases of 50 operators.
    """

    def __init__(self, workspace, index, series, nights, last):
        super().__init__(workspace, index, series, nights, last)
        self._faults[max(self._faults)] = (slice(600), nights + 1)

    def _case_names(self, series):
        types = ("float32", "bfloat16", "int64")
        return [f"operator_{n // 12:03}[{types[n % 3]},size={4 ** (n % 4)}]" for n in range(series)]

    def _verdicts(self, night, role, control):
        table = super()._verdicts(night, role, control).slice(0, len(self.cases))
        verdicts = table["verdict"].to_numpy()
        gets_pairs = (self._random.random(len(table)) < 0.03) | (role not in ("night", "anchor"))
        verdicts[(verdicts == "unchanged") & ~gets_pairs] = "screened"
        return table.set_column(table.column_names.index("verdict"), "verdict", pa.array(verdicts))
