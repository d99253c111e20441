"""`torchhound backfill`"""

import datetime as dt
from typing import Annotated

import typer

from torchhound.base.errors import TorchhoundError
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
    """Run past nights that have no verdicts yet, and wait for them. Exits with 1 on a signal.

    If `torchhound up` is running, it uses that Airflow and its settings. Otherwise it starts one.
    """
    from torchhound.builds.resolve import parse_night
    from torchhound.embedded.backfill import backfiller
    from torchhound.judge.table import SCHEMA, to_rows
    from torchhound.nights.history import night_results
    from torchhound.report.incidents import incidents_document, read_statuses
    from torchhound.report.phrases import headline
    from torchhound.store.verdicts import summaries

    settings, today = settings_for(store), dt.datetime.now(dt.UTC).date()
    start, end = parse_night(first.strip()), parse_night((last or first).strip())
    if start > end:
        raise TorchhoundError(f"The first night, {start}, is after the last, {end}.")
    if start > today:
        raise TorchhoundError(f"The night of {start} has not begun: today is {today} in UTC.")
    with progress(), backfiller(settings) as airflow:
        opened = airflow.store
        if store and store_for(store).location != opened.location:
            raise TorchhoundError(f"`torchhound up` is running with another store, {opened.location}.")
        nights = airflow.run(start, min(end, today), bisect=bisect, backwards=backwards)
    runs = [run for target in airflow.targets for run in summaries(opened, target, start, end)]
    rows = [row for _, table in night_results(opened, runs, SCHEMA.names) for row in to_rows(table)]
    lines = []
    for each in nights:
        verdicts = [row.verdict for row in rows if row.night == each.night]
        lines.append((str(each.night), f"{headline(verdicts) if verdicts else ''} {each.remark}".strip()))
    statuses = read_statuses(opened, airflow.incidents(start, end))
    show_text([Table(("night", "result"), lines), *(incidents_document(statuses, []) if statuses else ())])
    if any(each.failed for each in nights):
        raise typer.Exit(CANNOT)
    if any(row.verdict.is_signal for row in rows):
        raise typer.Exit(SIGNAL)
