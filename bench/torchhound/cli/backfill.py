"""`torchhound backfill`"""

from typing import Annotated

import typer

from torchhound.cli.opening import settings_for, store_for
from torchhound.cli.options import LastNightArgument, StoreOption
from torchhound.cli.output import CANNOT, SIGNAL, progress, show_text
from torchhound.report.document import Table


def backfill(
    first: Annotated[str, typer.Argument(metavar="FIRST", help="The first night, as YYYY-MM-DD.")],
    last: LastNightArgument = None,
    bisect: Annotated[bool, typer.Option("--bisect", help="Also announce and bisect what it finds.")] = False,
    backwards: Annotated[bool, typer.Option("--backwards", help="Start with the last night.")] = False,
    store: StoreOption = None,
) -> None:
    """Run past nights, and wait for them. Exits with 1 on a signal.

    If `torchhound up` is running, it uses that Airflow and its settings. Otherwise it starts one.
    """
    from torchhound.builds.resolve import parse_night
    from torchhound.embedded import backfill as airflow
    from torchhound.judge.table import SCHEMA, to_rows
    from torchhound.nights.history import night_results
    from torchhound.report.phrases import headline
    from torchhound.store.verdicts import summaries

    settings = settings_for(store)
    start, end = parse_night(first), parse_night(last or first)
    with progress():
        nights = airflow.backfill(settings, start, end, bisect=bisect, backwards=backwards)
    opened = store_for(store)
    runs = [run for target in settings.targets for run in summaries(opened, target, start, end)]
    rows = [row for _, table in night_results(opened, runs, SCHEMA.names) for row in to_rows(table)]
    lines = []
    for each in nights:
        verdicts = [row.verdict for row in rows if row.night == each.night]
        lines.append((str(each.night), f"{headline(verdicts) if verdicts else ''} {each.remark}".strip()))
    show_text([Table(("night", "result"), lines)])
    if any(each.failed for each in nights):
        raise typer.Exit(CANNOT)
    if any(row.verdict.is_signal for row in rows):
        raise typer.Exit(SIGNAL)
