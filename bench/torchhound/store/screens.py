"""The table `screens`: one immutable object for each experiment, with the cases that passed its screen."""

from collections import defaultdict
from collections.abc import Sequence

import pyarrow as pa

from torchhound.base.models import Model
from torchhound.judge.table import tuples
from torchhound.records.jobs import Job
from torchhound.records.results import Case, CaseResult, Screening
from torchhound.store.objects import DamagedObjectError, Store
from torchhound.store.parquet import encode_table, read_table
from torchhound.store.samples import Conditions

_SHARED = "experiment", "run", "role", "machine_class", "host"
SCHEMA = pa.schema(
    {
        **dict.fromkeys((*_SHARED, "case", "definition"), pa.string()),
        "turn": pa.int32(),
        **dict.fromkeys(("control", "treatment"), pa.float64()),
    }
)
_FOOTER_KEY = b"torchhound.screen"


class _Footer(Model):
    cases: list[tuple[Case, float]]
    """Each with the seconds that it took."""
    conditions: Conditions


class _ConditionsInFooter(Model):
    conditions: Conditions


def screen_key(job: Job) -> str:
    return f"screens/target={job.target}/date={job.date}/{job.id}.parquet"


def encode_screen(job: Job, results: Sequence[CaseResult], conditions: Conditions) -> bytes:
    machine = conditions.machine
    shared = dict(zip(_SHARED, (job.id, job.run, job.role, machine.machine_class, machine.host), strict=True))
    rows = [
        shared
        | {"case": result.case.name, "definition": result.case.definition, "turn": turn}
        | {"control": control, "treatment": treatment}
        for result in results
        if (turns := result.screening)
        for turn, (control, treatment) in enumerate(zip(turns.control, turns.treatment, strict=True))
    ]
    footer = _Footer(cases=[(result.case, result.seconds) for result in results], conditions=conditions)
    schema = SCHEMA.with_metadata({_FOOTER_KEY: footer.model_dump_json(exclude_defaults=True)})
    return encode_table(pa.Table.from_pylist(rows, schema))


def read_screen_conditions(store: Store, job: Job) -> Conditions:
    """Where the screen ran, and each arm's packages. Much quicker than reading its thousands of cases."""
    footer = read_table(store, screen_key(job), ()).schema.metadata
    try:
        return _ConditionsInFooter.model_validate_json(footer[_FOOTER_KEY]).conditions
    except (LookupError, ValueError) as error:
        raise DamagedObjectError(store.location, screen_key(job), error) from error


def read_screen(store: Store, job: Job) -> list[tuple[CaseResult, Conditions]]:
    names = "case", "control", "treatment"
    table = read_table(store, screen_key(job), names)
    turns: defaultdict[str, list[list[float]]] = defaultdict(list)
    for case, *times in tuples(table, *names):
        turns[case].append(times)
    try:
        footer = _Footer.model_validate_json(table.schema.metadata[_FOOTER_KEY])
        results = []
        for case, seconds in footer.cases:
            control, treatment = zip(*turns[case.name], strict=True)
            results.append(CaseResult(case, screening=Screening(control, treatment, seconds)))
    except (LookupError, ValueError) as error:
        raise DamagedObjectError(store.location, screen_key(job), error) from error
    return [(result, footer.conditions) for result in results]
