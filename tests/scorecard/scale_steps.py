"""One step of the part `scale`, in a process of its own: `STEP DATE`. It prints its costs as JSON."""

import datetime as dt
import json
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from botocore.endpoint import Endpoint

from tests.scorecard.large_store import TARGET
from torchhound.builds.workspace import Workspace
from torchhound.formats.from_store import stored_series
from torchhound.judge.changes import find_changes
from torchhound.nights.plan import plan_night
from torchhound.nights.runs import NightRun
from torchhound.nights.sequence import conclude_night
from torchhound.notify.pending import pending
from torchhound.report.changes import changes_document
from torchhound.report.markdown import as_markdown
from torchhound.report.night import nights_document, read_report

requests = []


def count_requests():
    send = Endpoint._send
    Endpoint._send = lambda self, request: requests.append(request.method) or send(self, request)


@contextmanager
def cost():
    spent, before, start = {}, len(requests), time.perf_counter()
    yield spent
    spent |= {"seconds": time.perf_counter() - start, "requests": len(requests) - before}


def judge(workspace, run):
    """What the tasks `judge` and `publish` ask of the engine."""
    store = workspace.store
    nights_document([read_report(store, conclude_night(workspace, run))])
    pending(store, TARGET, run.night)


def changes(workspace, run):
    history = stored_series(workspace.store)
    as_markdown(changes_document(find_changes(history), history))


def peak_bytes():
    """`ru_maxrss` would start at the parent's size."""
    (line,) = (line for line in Path("/proc/self/status").read_text().splitlines() if "VmHWM" in line)
    return int(line.split()[1]) << 10


def main(step, date):
    count_requests()
    workspace, run = Workspace(), NightRun(TARGET, dt.date.fromisoformat(date), f"scheduled-{date}")
    with cost() as spent:
        {"plan": plan_night, "judge": judge, "changes": changes}[step](workspace, run)
    return spent | {"bytes": peak_bytes()}


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
