"""`torchhound ab`"""

import uuid
from typing import Annotated

import typer

from torchhound.base.stopping import StoppedError, stoppable
from torchhound.cli import arm_options, options
from torchhound.cli.opening import workspace_for
from torchhound.cli.output import SIGNAL, progress, show_report
from torchhound.cli.output_files import prepare_outputs


def ab(
    control: Annotated[str, typer.Argument(help="The older build.")],
    treatment: Annotated[str, typer.Argument(help="The build to test.")],
    suite: options.SuiteOption = None,
    keyword: options.KeywordOption = None,
    tags: options.TagOption = None,
    device: options.DeviceOption = "cpu",
    requirements: options.WithOption = None,
    control_with: arm_options.ControlWith = None,
    treatment_with: arm_options.TreatmentWith = None,
    control_env: arm_options.ControlEnv = None,
    treatment_env: arm_options.TreatmentEnv = None,
    threads: arm_options.Threads = None,
    command: arm_options.Command = None,
    higher_is_better: arm_options.HigherIsBetter = False,
    wall_time: arm_options.WallTime = False,
    instructions: options.InstructionsOption = False,
    pair_all: Annotated[
        bool,
        typer.Option("--all", help="Give every case its pairs. By default, over 500 are screened first."),
    ] = False,
    base: options.BaseOption = None,
    framework: Annotated[
        str | None, typer.Option(metavar="MODULE", help="What the treatment's cases get as `torch`.")
    ] = None,
    control_framework: Annotated[
        str | None, typer.Option(metavar="MODULE", help="The same for the control.")
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Show which functions and operators gained or lost time.")
    ] = False,
    strict: Annotated[
        bool, typer.Option("--strict", help="Also fail on a case that is inconclusive, removed or failing.")
    ] = False,
    waive: Annotated[
        list[str] | None, typer.Option(metavar="CASE=REASON", help="With --strict, let this case pass.")
    ] = None,
    max_minutes: Annotated[
        float | None,
        typer.Option(metavar="N", help="Stop after this many minutes, and report what is known by then."),
    ] = None,
    target: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Use this target's nightlies, and its own suite and recipe."),
    ] = None,
    variant: Annotated[
        str | None, typer.Option(metavar="NAME", help="The kind of nightly wheel, such as cpu or cu130.")
    ] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Override a setting, as in --set package=numpy."),
    ] = None,
    store: options.StoreOption = None,
    issue_path: options.IssuePathOption = None,
    format: options.ReportFormatOption = "text",
) -> None:
    """Measure two builds against each other. Exits with 1 on a signal or a failed gate.

    A build is a project's folder (. is your working tree), a branch, tag or hash, nightly:YYYY-MM-DD,
    nightly:latest, a pinned requirement (torch==2.13.0), a wheel's path or URL, git:REPO@REV, or
    python:INTERPRETER.
    """
    from torchhound.comparisons.comparison import judge_comparison, plan_comparison
    from torchhound.comparisons.explaining import explain_comparison
    from torchhound.comparisons.stored import save_comparison
    from torchhound.judge.gate import Waiver, gate
    from torchhound.measure.experiment import run_experiment
    from torchhound.measure.thread_variables import callers_threads, with_callers_variables
    from torchhound.report.comparison import comparison_report

    workspace = workspace_for(store, target=target, assignments=assignments or (), variant=variant)
    if waive and not strict:
        raise typer.BadParameter("it needs --strict", param_hint="--waive")
    try:
        waivers = [*workspace.settings.waivers, *(Waiver(*each.partition("=")[::2]) for each in waive or ())]
    except ValueError as error:
        raise typer.BadParameter(f"{error}: write CASE=REASON", param_hint="--waive") from error
    for_suites: dict[str, object] = {"--suite": suite, "-k": keyword, "--tag": tags, "--explain": explain}
    for_suites |= {"--instructions": instructions}
    for_suites |= {"--framework": framework, "--control-framework": control_framework}
    measured = arm_options.measured_command(command, higher_is_better, wall_time, for_suites)
    arms = (
        arm_options.arm_options("control", control_env, control_with),
        arm_options.arm_options("treatment", treatment_env, treatment_with),
    )
    if not (threads or measured):
        threads = callers_threads(workspace.settings.measuring)
        arms = with_callers_variables(arms, workspace.settings.measuring)
    if max_minutes is not None and not max_minutes > 0:
        raise typer.BadParameter("it must be over 0", param_hint="--max-minutes")
    prepare_outputs(issue=issue_path, inputs=[suite])
    with progress(), stoppable(max_minutes and 60 * max_minutes):
        job = plan_comparison(
            workspace,
            f"ab-{uuid.uuid4().hex}",
            control,
            treatment,
            suite=suite,
            keyword=keyword or (),
            tags=tags or (),
            device=device,
            requirements=requirements or (),
            arms=arms,
            threads=threads,
            command=measured,
            base=base,
            instructions=instructions,
            pair_all=pair_all,
            frameworks=(control_framework, framework),
        )
        run_experiment(job, workspace)
        comparison = judge_comparison(workspace.store, job, keep=True)
        save_comparison(workspace.store, comparison)
        explanations = explain_comparison(comparison, workspace) if explain else None
        if explanations:
            save_comparison(workspace.store, comparison, explanations)
    result = gate(comparison.gate_verdicts, waivers) if strict else None
    failed = comparison.has_run and (comparison.failed or (result is not None and not result.passed))
    show_report(format, comparison_report(comparison, result, explanations), issue_path if failed else None)
    if comparison.stopped and not comparison.has_run:
        raise StoppedError(comparison.stopped, " before any case had finished a pair")
    if failed:
        raise typer.Exit(SIGNAL)
