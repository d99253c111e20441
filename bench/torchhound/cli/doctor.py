"""`torchhound doctor`"""

from typing import Annotated

import typer

from torchhound.base.wording import counted
from torchhound.cli.opening import settings_for
from torchhound.cli.options import StoreOption
from torchhound.cli.output import SIGNAL, say, show_text
from torchhound.report.document import Paragraph, Styled

_STYLES = {"ok": "green", "skipped": "dim", "warning": "yellow", "problem": "bold red"}


def doctor(
    store: StoreOption = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 if there is a problem.")] = False,
) -> None:
    """Check the settings, index, store, cluster, pools, disk and sources of noise."""
    from torchhound.doctor.cluster import check_cluster
    from torchhound.doctor.machine import check_machine
    from torchhound.doctor.services import check_services

    settings, levels = settings_for(store), []
    for check in (check_services, check_cluster, check_machine):
        for finding in check(settings):
            levels.append(finding.level)
            level = Styled(f"{finding.level:<9}", _STYLES[finding.level])
            show_text([Paragraph((level, f"{finding.topic:<10}{finding.fact}"))])
            if finding.next_step:
                say(f"{'':<19}{finding.next_step}", "dim")
    tally = (counted(levels.count(word), word) for word in ("problem", "warning"))
    say(", ".join(tally), "bold")
    if strict and "problem" in levels:
        raise typer.Exit(SIGNAL)
