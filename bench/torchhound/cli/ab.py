"""`torchhound ab`"""

import uuid
from typing import Annotated

import typer

from torchhound.cli.options import (
    DeviceOption,
    Format,
    FormatOption,
    KeywordOption,
    StoreOption,
    SuiteOption,
    WithOption,
)
from torchhound.cli.output import SIGNAL, progress, show


def ab(
    control: Annotated[str, typer.Argument(help="The older build.")],
    treatment: Annotated[str, typer.Argument(help="The build in question.")],
    suite: SuiteOption = None,
    keyword: KeywordOption = "",
    device: DeviceOption = "cpu",
    requirements: WithOption = None,
    base: Annotated[
        str | None,
        typer.Option(metavar="BUILD", help="Lay git: builds over this wheel, and compile nothing."),
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Also fail on a case that is inconclusive, removed or failing.")
    ] = False,
    waive: Annotated[
        list[str] | None, typer.Option(metavar="CASE=REASON", help="With --strict, let this case pass.")
    ] = None,
    store: StoreOption = None,
    format: FormatOption = Format.text,
) -> None:
    """Measure two builds against each other. Exits with 1 on a signal.

    A build is nightly:YYYY-MM-DD, nightly:latest, a pinned requirement (torch==2.13.0), a wheel's path or
    URL, git:REPO@REV, or python:INTERPRETER.
    """
    from torchhound.comparison import judge_comparison, plan_comparison
    from torchhound.judge.gate import Waiver, gate
    from torchhound.measure.experiment import run_experiment
    from torchhound.report.comparison import comparison_json, comparison_markdown, comparison_text
    from torchhound.settings import load_settings
    from torchhound.workspace import Workspace

    workspace = Workspace(load_settings(store))
    if waive and not strict:
        raise typer.BadParameter("it needs --strict", param_hint="--waive")
    try:
        waivers = [*workspace.settings.waivers, *(Waiver(*each.partition("=")[::2]) for each in waive or ())]
    except ValueError as error:
        raise typer.BadParameter(f"{error}: write CASE=REASON", param_hint="--waive") from error
    with progress():
        job = plan_comparison(
            workspace,
            f"ab-{uuid.uuid4().hex}",
            control,
            treatment,
            suite=suite,
            keyword=keyword,
            device=device,
            requirements=requirements or (),
            base=base,
        )
        run_experiment(job, workspace)
    comparison = judge_comparison(workspace.store, job)
    result = gate(comparison.verdicts, waivers) if strict else None
    text, markdown = comparison_text(comparison, result), comparison_markdown(comparison, result)
    show(format, text, markdown, comparison_json(comparison, result))
    if comparison.signals or (result and not result.passed):
        raise typer.Exit(SIGNAL)
