"""The report on two runs that other tools measured."""

import shlex
from collections.abc import Sequence

from torchhound.formats.runs import Run
from torchhound.judge.single_runs import TORCHBENCH_THRESHOLD, Criteria
from torchhound.judge.verdicts import Verdict
from torchhound.report.model import Fact, Report, Side
from torchhound.report.phrases import counted, headline, package_changes

_MOST_NAMED = 3


def runs_report(
    runs: tuple[Run, Run],
    files: Sequence[str],
    criteria: Criteria,
    verdicts: Sequence[Verdict],
    by_default: Sequence[Verdict],
) -> Report:
    """`files` holds one name, or one for each run. `by_default` holds the default rule's verdicts."""
    control, treatment = runs
    machines = package_changes(dict(control.machine), dict(treatment.machine))
    warnings = (
        machines and f"The machines differ, which can explain a change: {', '.join(machines)}.",
        _unknown_directions(treatment, criteria, verdicts),
    )
    return Report(
        headline=f"{headline(verdicts)} (single runs, not confirmed)",
        verdicts=tuple(verdicts),
        control=Side(files[0], control.version, control.commit),
        treatment=Side(files[-1], treatment.version, treatment.commit),
        device=" → ".join(dict.fromkeys(filter(None, (control.device, treatment.device)))),
        differences=(*machines, *package_changes(dict(control.setup), dict(treatment.setup))),
        warnings=tuple(warning for warning in warnings if warning),
        reproduce=_command(files, criteria),
        confirmed=False,
        notes=_rule(criteria, by_default),
        extra={"rule": criteria.rule},
    )


def _unknown_directions(run: Run, criteria: Criteria, verdicts: Sequence[Verdict]) -> str:
    moved = {(row.case, row.metric) for row in verdicts if row.verdict in ("regressed", "improved")}
    unknown = [
        each.case if each.metric == "value" else each.metric
        for each in run.measurements
        if criteria.direction(each) is None and (each.case, each.metric) in moved
    ]
    if not (names := list(dict.fromkeys(unknown))):
        return ""
    more = f" and {counted(len(names) - _MOST_NAMED, 'other')}" if names[_MOST_NAMED:] else ""
    return (
        f"The files do not say which way is better for {', '.join(names[:_MOST_NAMED])}{more}. "
        "Lower was assumed: if that is wrong, give --higher-is-better NAME."
    )


def _rule(criteria: Criteria, by_default: Sequence[Verdict]) -> tuple[Fact, ...]:
    if criteria.rule == "floor":
        return ()
    rule = (
        f"TorchBench's: any change over {TORCHBENCH_THRESHOLD:.0%}"
        if criteria.rule == "torchbench"
        else f"the Performance Bot's: any change over {criteria.deviations:g} standard deviations"
    )
    return ("rule", rule), ("by default", headline(by_default))


def _command(files: Sequence[str], criteria: Criteria) -> str:
    words = [f"./{file}" if file.startswith("-") else file for file in files]
    words += ["--rule", criteria.rule] if criteria.rule != Criteria.rule else []
    words += (
        ["--deviations", f"{criteria.deviations:g}"] if criteria.deviations != Criteria.deviations else []
    )
    words += [word for pattern in criteria.higher_is_better for word in ("--higher-is-better", pattern)]
    words += ["--ignore-machine-mismatch"] if criteria.any_machine else []
    return shlex.join(["torchhound", "compare", *words])
