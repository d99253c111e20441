"""`torchhound rebuild`"""

import datetime as dt
from typing import Annotated

import typer

from torchhound.base.errors import TorchhoundError
from torchhound.base.wording import counted
from torchhound.cli.opening import workspace_for
from torchhound.cli.options import LastNightArgument, StoreOption
from torchhound.cli.output import progress, say
from torchhound.store.objects import collect_damage


def rebuild(
    first: Annotated[
        str | None, typer.Argument(metavar="[FIRST]", help="The first night. By default all nights.")
    ] = None,
    last: LastNightArgument = None,
    everything: Annotated[bool, typer.Option("--all", help="Also judge intact nights again.")] = False,
    store: StoreOption = None,
) -> None:
    """Repair what is damaged or missing in the store, and rewrite its summaries. Sends no notification."""
    from torchhound.builds.resolve import parse_night
    from torchhound.comparisons.listing import repair_comparisons
    from torchhound.doctor.repair import repair_store
    from torchhound.measure.on_demand_verdicts import rebuild_verdicts
    from torchhound.nights.plan import stored_targets

    start, end = (parse_night(first), parse_night(last or first)) if first else (dt.date.min, dt.date.max)
    if end < start:
        raise TorchhoundError(f"The last night, {end}, is before the first, {start}.")
    workspace = workspace_for(store)
    opened = workspace.store
    if not (stored_targets(opened) or any(map(opened.folders, ("imported/", "experiments/", "bisections/")))):
        raise TorchhoundError(f"The store {opened.location} holds no night yet.")
    with progress(), collect_damage() as damage:
        runs = len(repair_store(workspace, start, end, everything))
        runs += rebuild_verdicts(opened, start, end, everything)
        repair_comparisons(opened, start, end, everything)
    for key in sorted(damage.errors):
        remedy = "Import its file again." if key.startswith("imported") else "Restore it from a backup."
        lost = f"Cannot repair {key}: the rest of the store does not say what it held. {remedy}"
        say(f"Repaired {key}." if key in damage.repaired else lost)
    say(f"Wrote the summaries, and judged {counted(runs, 'run')} again.")
