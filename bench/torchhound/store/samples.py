"""The table `samples`: one immutable object for each case of each experiment."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from torchhound.base.ids import digest
from torchhound.base.models import Model
from torchhound.judge.table import tuples
from torchhound.records.jobs import Job
from torchhound.records.machine import Machine
from torchhound.records.metrics import SAMPLE_UNITS
from torchhound.records.results import Agreement, ArmResult, Case, CaseResult, Frameworks, Pair
from torchhound.store.objects import DamagedObjectError, Store
from torchhound.store.parquet import encode_table, read_table

ARMS = ("control", "treatment")

_TEXT = pa.string()
SCHEMA = pa.schema(
    {
        **dict.fromkeys(("experiment", "run", "role", "case", "definition", "machine_class", "host"), _TEXT),
        "pair": pa.int32(),
        **dict.fromkeys(("arm", "build", "version", "commit", "status", "detail", "metric"), _TEXT),
        "turn": pa.int32(),
        "value": pa.float64(),
        "unit": _TEXT,
    }
)
_FOOTER_KEY = b"torchhound.case"
_READ = ("pair", "arm", "status", "detail", "metric", "value")


class Conditions(Model):
    """Where a case was measured, and the packages of each arm."""

    machine: Machine
    control: dict[str, str]
    treatment: dict[str, str]
    frameworks: Frameworks = (None, None)


class _Footer(Model):
    case: Case
    conditions: Conditions
    outputs: list[tuple[Agreement | None, str, float]]


def has_result(store: Store, job: Job, case: str) -> bool:
    return store.exists(result_key(job, case))


def has_any_result(store: Store, job: Job) -> bool:
    return bool(store.keys(_prefix(job)))


def write_result(store: Store, job: Job, result: CaseResult, conditions: Conditions) -> None:
    store.create(result_key(job, result.case.name), encode_result(job, result, conditions))


def encode_result(job: Job, result: CaseResult, conditions: Conditions) -> bytes:
    outputs = [(pair.output, pair.output_detail, pair.seconds) for pair in result.pairs]
    footer = _Footer(case=result.case, conditions=conditions, outputs=outputs)
    schema = SCHEMA.with_metadata({_FOOTER_KEY: footer.model_dump_json()})
    table = pa.Table.from_pylist(list(_rows(job, result, conditions.machine)), schema)
    return encode_table(table)


def read_result(store: Store, job: Job, case: str) -> tuple[CaseResult, Conditions]:
    table = read_table(store, result_key(job, case), _READ)
    try:
        return _decode(table)
    except (LookupError, ValueError) as error:
        raise DamagedObjectError(store.location, result_key(job, case), error) from error


def _decode(table: pa.Table) -> tuple[CaseResult, Conditions]:
    footer = _Footer.model_validate_json(table.schema.metadata[_FOOTER_KEY])
    outcomes = {}
    samples: dict[tuple[int, str], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for pair, arm, status, detail, metric, value in tuples(table, *_READ):
        outcomes[pair, arm] = status, detail
        if metric:
            samples[pair, arm][metric].append(value)

    def arm_of(pair: int, arm: str) -> ArmResult:
        status, detail = outcomes[pair, arm]
        return ArmResult(status, detail, {name: tuple(each) for name, each in samples[pair, arm].items()})

    pairs = (
        Pair(arm_of(number, "control"), arm_of(number, "treatment"), *output)
        for number, output in enumerate(footer.outputs)
    )
    return CaseResult(footer.case, tuple(pairs)), footer.conditions


def result_key(job: Job, case: str) -> str:
    return f"{_prefix(job)}{digest(case)}.parquet"


def _prefix(job: Job) -> str:
    return f"samples/target={job.target}/date={job.date}/{job.id}-"


def _rows(job: Job, result: CaseResult, machine: Machine) -> Iterator[dict[str, Any]]:
    shared = {
        "experiment": job.id,
        "run": job.run,
        "role": job.role,
        "case": result.case.name,
        "definition": result.case.definition,
        "machine_class": machine.machine_class,
        "host": machine.host,
    }
    for number, pair in enumerate(result.pairs):
        for name in ARMS:
            arm, build = getattr(pair, name), getattr(job, name)
            row = shared | {"pair": number, "arm": name, "status": arm.status, "detail": arm.detail}
            row |= {"build": build.name, "version": build.version, "commit": build.commit}
            if not arm.samples:
                yield row
            for metric, values in arm.samples.items():
                for turn, value in enumerate(values):
                    yield row | {"metric": metric, "turn": turn, "value": value, "unit": SAMPLE_UNITS[metric]}
