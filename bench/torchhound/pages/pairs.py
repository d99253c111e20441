"""The raw pairs behind one case's verdicts on one night."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass

from torchhound.judge.observations import observation, samples
from torchhound.judge.verdicts import Verdict
from torchhound.pages.night import ComparisonView, named_run, read_comparisons, read_samples
from torchhound.pages.paths import NoPageError, unslug
from torchhound.pages.runs import RunView, read_runs
from torchhound.records.metrics import METRICS
from torchhound.records.results import ArmResult, CaseResult
from torchhound.store.samples import Conditions
from torchhound.store.snapshot import Snapshot


@dataclass(frozen=True)
class RawPair:
    harm: float | None
    control: Sequence[float]
    treatment: Sequence[float]
    """The value of each turn, in the verdict's unit."""
    note: str


@dataclass(frozen=True)
class CasePairs:
    """One case in one comparison."""

    conditions: Conditions | None
    """None where the samples are gone or damaged."""
    metrics: Sequence[tuple[Verdict, Sequence[RawPair]]]


@dataclass(frozen=True)
class PairsView:
    run: RunView
    is_main_run: bool
    case: str
    evidence: Sequence[tuple[ComparisonView, CasePairs]]


def read_pairs(snapshot: Snapshot, target: str, night: dt.date, run_id: str, case_slug: str) -> PairsView:
    runs = read_runs(snapshot, target, night, night).get(night, [])
    run = named_run(runs, run_id)
    case = unslug(case_slug, run.verdicts["case"].unique().to_pylist())
    if case is None:
        raise NoPageError(f"This run has no verdict on {case_slug}.")
    evidence = [
        (compared, case_pairs(compared.verdicts, read_samples(snapshot, compared, case)))
        for compared in read_comparisons(snapshot, run, case)
        if compared.verdicts
    ]
    return PairsView(run, run is runs[0], case, evidence)


def case_pairs(verdicts: Sequence[Verdict], samples: tuple[CaseResult, Conditions] | None) -> CasePairs:
    result, conditions = samples or (None, None)
    return CasePairs(conditions, [(each, _raw(result, each.metric) if result else []) for each in verdicts])


def _raw(result: CaseResult, metric: str) -> list[RawPair]:
    def values(arm: ArmResult) -> list[float]:
        items = result.case.items if metric == "throughput" else None
        return [items / value if items and value else value for value in samples(arm, metric)]

    raw = []
    for pair in result.pairs:
        arms = {"control": pair.control, "treatment": pair.treatment}
        notes = [f"{name}: {arm.detail or arm.status}" for name, arm in arms.items() if arm.status != "ok"]
        if pair.output in ("different", "unstable"):
            notes.append(f"the output is {pair.output}. {pair.output_detail}")
        harm = observation(pair, metric) if metric in METRICS else None
        raw.append(RawPair(harm, values(pair.control), values(pair.treatment), "; ".join(notes)))
    return raw
