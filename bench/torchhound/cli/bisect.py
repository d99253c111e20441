"""`torchhound bisect`"""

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
from torchhound.errors import TorchhoundError


def bisect(
    repo: Annotated[str, typer.Option(metavar="PATH|URL", help="The git repository. It is only read.")],
    good: Annotated[str, typer.Option(metavar="REV", help="A commit before the change.")],
    bad: Annotated[str, typer.Option(metavar="REV", help="A commit after it.")],
    suite: SuiteOption = None,
    keyword: KeywordOption = "",
    device: DeviceOption = "cpu",
    requirements: WithOption = None,
    bases: Annotated[
        list[str] | None,
        typer.Option("--base", metavar="BUILD", help="A wheel to lay commits over, in place of compiling."),
    ] = None,
    command: Annotated[
        str | None, typer.Option(metavar="CMD", help="Measure with this: its last line is the value.")
    ] = None,
    build_command: Annotated[
        str | None, typer.Option(metavar="CMD", help="Run this once in each checkout, before --command.")
    ] = None,
    higher_is_better: Annotated[
        bool, typer.Option("--higher-is-better", help="A fall in the command's value is the regression.")
    ] = False,
    max_builds: Annotated[
        int | None, typer.Option(min=2, help="Stop narrowing after so many builds.")
    ] = None,
    max_hours: Annotated[float | None, typer.Option(min=0, help="Stop after so many hours of work.")] = None,
    store: StoreOption = None,
    format: FormatOption = Format.text,
) -> None:
    """Find the commit that made something slower, bigger or broken. Exits with 1 on a culprit.

    Run the same command again to resume one that was stopped.
    """
    from torchhound.bisection.on_demand import command_workload, open_between, suite_workload
    from torchhound.bisection.rounds import run_to_end
    from torchhound.bisection.state import read_result
    from torchhound.report.bisection import bisection_json, bisection_markdown, bisection_text
    from torchhound.settings import load_settings
    from torchhound.workspace import Workspace

    if command is None:
        _refuse(
            "it needs --command", {"--build-command": build_command, "--higher-is-better": higher_is_better}
        )
    else:
        given = {"--suite": suite, "-k": keyword, "--device": device != "cpu", "--with": requirements}
        _refuse("it does not go with --command", {**given, "--base": bases})
    if max_hours == 0:
        raise typer.BadParameter("it must be over 0", param_hint="--max-hours")
    settings = load_settings(store)
    limits = {name: value for name, value in (("max_builds", max_builds), ("max_hours", max_hours)) if value}
    workspace = Workspace(
        settings.model_copy(update={"bisecting": settings.bisecting.model_copy(update=limits)})
    )
    workload = (
        suite_workload(settings, suite, keyword, device, requirements or ())
        if command is None
        else command_workload(settings, command, build_command, higher_is_better)
    )
    with progress():
        bisection_id = open_between(workspace, repo, good, bad, workload, bases or ())
        run_to_end(workspace, bisection_id)
    result = read_result(workspace.store, bisection_id)
    assert result
    if result.blocked:
        raise TorchhoundError(result.reason[:1].upper() + result.reason[1:])
    show(format, bisection_text(result), bisection_markdown(result), bisection_json(result))
    if result.culprits:
        raise typer.Exit(SIGNAL)


def _refuse(why: str, options: dict[str, object]) -> None:
    for flag, value in options.items():
        if value:
            raise typer.BadParameter(why, param_hint=flag)
