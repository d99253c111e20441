"""`torchhound compare`"""

import math
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from torchhound.base.errors import TorchhoundError
from torchhound.cli.opening import settings_for
from torchhound.cli.options import IssuePathOption, ReportFormatOption
from torchhound.cli.output import SIGNAL, show_report
from torchhound.cli.output_files import prepare_outputs, write_text

if TYPE_CHECKING:
    from torchhound.records.runs import ToolRun

Rule = Literal["floor", "torchbench", "performance-bot"]


def compare(
    files: Annotated[
        list[str] | None,
        typer.Argument(metavar="CONTROL_FILE TREATMENT_FILE", help="The older run, and the run to test."),
    ] = None,
    control: Annotated[
        str | None, typer.Option("--control", "--old", metavar="FILE", help="In place of CONTROL_FILE.")
    ] = None,
    treatment: Annotated[
        str | None, typer.Option("--treatment", "--new", metavar="FILE", help="In place of TREATMENT_FILE.")
    ] = None,
    rule: Annotated[Rule, typer.Option(help="Our own rule, or that of another tool.")] = "floor",
    deviations: Annotated[
        float,
        typer.Option(
            "--deviations", "--compare_tolerance", help="How many standard deviations count as noise."
        ),
    ] = 3.0,
    higher_is_better: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A case, metric or pattern for which higher is better."),
    ] = None,
    lower_is_better: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="The same, for one where lower is better.")
    ] = None,
    any_machine: Annotated[
        bool,
        typer.Option(
            "--ignore-machine-mismatch",
            "--ignore_machine_mismatch",
            help="With --rule performance-bot, compare runs of different machines.",
        ),
    ] = False,
    assert_on_regression: Annotated[
        bool, typer.Option("--assert_on_regression", help="Has no effect: a signal always exits with 1.")
    ] = False,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write TorchBench's regression YAML.")
    ] = None,
    issue_path: IssuePathOption = None,
    format: ReportFormatOption = "text",
) -> None:
    """Compare two runs that another tool measured. Exits with 1 on a signal.

    It reads TorchBench's metrics, pytest-benchmark's JSON and PyTorch's benchmark database v3. A file that
    holds both runs, such as TorchBench's regression YAML, is given alone.
    """
    if not 0 <= deviations < math.inf:
        raise TorchhoundError(f"The number of standard deviations must be 0 or more, not {deviations}.")
    names = [name for name in (control, *(files or ()), treatment) if name is not None]
    prepare_outputs(output, issue_path, names)
    before, after = _read(names)

    from torchhound.formats.regression import regression_yaml
    from torchhound.judge.single_runs import Criteria, check_related, judge_runs
    from torchhound.report.single_runs import runs_report

    policy = settings_for().judging.policy(1)
    higher, lower = tuple(higher_is_better or ()), tuple(lower_is_better or ())
    criteria = Criteria(policy, rule, deviations, higher, any_machine, lower)
    if len(names) == 2:  # a regression YAML lists only what changed, which may be nothing
        check_related(before, after)
    verdicts = judge_runs(before, after, criteria)
    by_default = judge_runs(before, after, replace(criteria, rule="floor")) if rule != "floor" else verdicts
    report = runs_report((before, after), names, criteria, verdicts, by_default)
    signals = [row for row in verdicts if row.is_signal]
    if output:
        either_way = [row for row in verdicts if row.is_signal or row.verdict in ("improved", "fixed")]
        flagged = {(row.case, row.metric) for row in (either_way if rule == "torchbench" else signals)}
        write_text(output, regression_yaml(before, after, flagged))
    show_report(format, report, issue_path if signals else None)
    if signals:
        raise typer.Exit(SIGNAL)


def _read(names: list[str]) -> tuple["ToolRun", "ToolRun"]:
    from torchhound.formats.recognize import read_runs

    if len(names) not in (1, 2):
        raise TorchhoundError(f"Give two files, the control's and the treatment's, not {len(names)}.")
    runs = []
    for name in names:
        held = read_runs(Path(name))
        if len(held) > 2:
            raise TorchhoundError(f"{name} holds {len(held)} runs. Use `import`, and then `changes`.")
        if len(held) == len(names):
            raise TorchhoundError(
                f"{name} holds one run. Give two files, the control's and the treatment's."
                if len(held) == 1
                else f"{name} holds two runs, so either could be meant. Give it alone to compare them."
            )
        runs += held
    return runs[0], runs[1]
