import sys

import pytest

from tests.nights.simulated import date
from torchhound.incidents.triage import triage
from torchhound.judge.rows import Row
from torchhound.judge.verdicts import Verdict


def row(case, role, verdict, control, night):
    values = Verdict(f"add[{case}]", "latency", verdict, 1.0, 2.0, "s", 2.0, 1.9, 2.1, 6, floor=0.02)
    return Row(date(night), date(control), role, values)


def lines_run(work):
    """A measure of work that does not depend on the machine."""
    count, before = 0, sys.gettrace()

    def trace(*_):
        nonlocal count
        count += 1
        return trace

    sys.settrace(trace)
    try:
        work()
    finally:
        sys.settrace(before)
    return count


@pytest.mark.parametrize("role", ["night", "follow_up"])
def test_the_work_grows_in_step_with_an_incidents_signals(role):
    def work(cases):
        tonight = [row(case, role, "regressed", 1, 3) for case in range(cases)]
        earlier = [row(case, "night", "screened", 1, 2) for case in range(cases)]
        found = []
        lines = lines_run(lambda: found.extend(triage("cpu", tonight, [], (), earlier)))
        assert [incident.signals for incident in found] == [tuple(tonight)]
        return lines

    assert work(400) < 4.2 * work(100)
