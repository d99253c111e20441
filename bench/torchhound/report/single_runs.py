"""The report on two runs that other tools measured."""

import shlex
from collections.abc import Iterator, Sequence

from torchhound.base.wording import counted, package_changes
from torchhound.judge.single_runs import TORCHBENCH_THRESHOLD, Criteria
from torchhound.judge.verdicts import Verdict
from torchhound.records.matching import match
from torchhound.records.runs import ToolRun
from torchhound.report.comparison import Report
from torchhound.report.document import Fact
from torchhound.report.phrases import BuildSummary, headline

_MOST_NAMED = 3


def runs_report(
    runs: tuple[ToolRun, ToolRun],
    files: Sequence[str],
    criteria: Criteria,
    verdicts: Sequence[Verdict],
    by_default: Sequence[Verdict],
) -> Report:
    """`files` holds one name, or one for each run. `by_default` holds the default rule's verdicts."""
    control, treatment = runs
    machines = package_changes(dict(control.machine), dict(treatment.machine))
    warnings = list(_direction_warnings(runs, criteria, verdicts))
    if machines:
        warnings.insert(0, f"The machines differ, which can explain a change: {', '.join(machines)}.")
    if verdicts and not any(row.pairs for row in verdicts) and len(files) == 2:
        warnings.append("Nothing was compared: no test has the same full name and options in both runs.")
    return Report(
        headline=f"{headline(verdicts)} (single runs, not confirmed)",
        verdicts=verdicts,
        control=BuildSummary(files[0], control.version, control.commit),
        treatment=BuildSummary(files[-1], treatment.version, treatment.commit),
        device=" → ".join(dict.fromkeys(filter(None, (control.device, treatment.device)))),
        differences=(*machines, *package_changes(dict(control.setup), dict(treatment.setup))),
        warnings=warnings,
        reproduce=_command(files, criteria),
        confirmed=False,
        notes=_rule(criteria, by_default),
        extra={"rule": criteria.rule},
    )


def _direction_warnings(
    runs: tuple[ToolRun, ToolRun], criteria: Criteria, verdicts: Sequence[Verdict]
) -> Iterator[str]:
    moved = {(row.case, row.metric) for row in verdicts if row.verdict in ("regressed", "improved")}
    guessed = [
        each
        for _, each in match(*runs)
        if each and (each.case, each.metric) in moved and criteria.is_guessed(each)
    ]
    for is_higher, assumed, other in ((False, "Lower", "higher"), (True, "Higher", "lower")):
        group = (each for each in guessed if criteria.is_higher_better(each) == is_higher)
        names = list(dict.fromkeys(each.case if each.metric == "value" else each.metric for each in group))
        if names:
            more = f" and {counted(len(names) - _MOST_NAMED, 'other')}" if names[_MOST_NAMED:] else ""
            yield (
                f"The files do not say which way is better for {', '.join(names[:_MOST_NAMED])}{more}. "
                f"{assumed} was assumed: if that guess is wrong, give --{other}-is-better NAME."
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
    if criteria.deviations != Criteria.deviations:
        words += ["--deviations", f"{criteria.deviations:g}"]
    words += [word for pattern in criteria.higher_is_better for word in ("--higher-is-better", pattern)]
    words += [word for pattern in criteria.lower_is_better for word in ("--lower-is-better", pattern)]
    words += ["--ignore-machine-mismatch"] if criteria.any_machine else []
    return shlex.join(["torchhound", "compare", *words])
