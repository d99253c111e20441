"""`torchhound doctor`"""

from typing import Annotated

import typer

from torchhound.cli.options import StoreOption
from torchhound.cli.output import SIGNAL, show_text

_STYLES = {"ok": "green", "skipped": "dim", "warning": "yellow", "problem": "bold red"}


def doctor(
    store: StoreOption = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 if there is a problem.")] = False,
) -> None:
    """Check the settings, index, store, cluster, pools, disk and sources of noise."""
    from torchhound.base.wording import counted
    from torchhound.doctor.cluster import check_cluster
    from torchhound.doctor.machine import check_machine
    from torchhound.doctor.services import check_services
    from torchhound.report.text import plain
    from torchhound.settings.loading import load_settings

    settings, levels = load_settings(store), []
    for check in (check_services, check_cluster, check_machine):
        for finding in check(settings):
            levels.append(finding.level)
            show_text(
                plain(f"{finding.level:<9}", _STYLES[finding.level])
                + plain(f"{finding.topic:<10}{finding.fact}")
            )
            if finding.next_step:
                show_text(plain(f"{'':<19}{finding.next_step}", "dim"))
    tally = (counted(levels.count(level), level) for level in ("problem", "warning"))
    show_text(plain(", ".join(tally), "bold"))
    if strict and "problem" in levels:
        raise typer.Exit(SIGNAL)
