"""Solo runs, which find out cheaply whether a case needs a long pair.

Only the treatment runs, for as many calls as it would make in a long pair. Nothing that it measures is kept.
"""

import statistics
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from functools import partial

from torchhound.base.threads import in_background
from torchhound.measure.arm import Arm, Workload
from torchhound.measure.case_process import CaseProcess
from torchhound.measure.gpu import Gpu
from torchhound.measure.output_checker import CallOutputs
from torchhound.measure.outputs import compare
from torchhound.measure.turns import Turns
from torchhound.records.metrics import METRICS
from torchhound.records.results import ArmResult, Case

SOLO_RUN = "solo_run"
"""Asks a pair's closer look for a solo run, and for a long pair only if that shows something."""

_STALLS = 0.8 * METRICS["mean_latency"].floor
_STALLED_TURN = 2  # times a typical turn
_DRIFT = 1.25  # with no other arm to compare with, smaller changes may be the machine's
_MORE_MEMORY = METRICS["host_memory"].least / 2

Lane = tuple[Arm, Callable[[Case], list[int]]]
"""A worker of the treatment, and the cores that it gives a case."""


def needing_long_pairs(
    short: Sequence[tuple[Case, ArmResult]],
    have_state: Collection[str],
    lanes: Sequence[Lane],
    workload: Workload,
    gpu: Gpu | None,
) -> list[Case]:
    """`short` has each case with the treatment's result in a short pair. The lanes run at the same time.

    `have_state` names the cases whose output changes from call to call with the control too.
    """
    waiting, found = iter(short), []

    def run(lane: Lane) -> None:
        for case, earlier in waiting:
            process = _run_alone(case, lane, workload, gpu)
            if _shows_more(process, earlier) or (
                case.name not in have_state and has_drifted(process.returned)
            ):
                found.append(case)

    with ExitStack() as stack:
        for lane in lanes[1:]:
            stack.enter_context(in_background(partial(run, lane)))
        run(lanes[0])
    return found


def has_drifted(returned: CallOutputs) -> bool:
    """Whether the last call's output differs from the first's, at a place where the second's does not."""
    first, second, last = returned.outputs
    return bool(compare(first, last, compare(first, second).differences.keys()).differences)


def _run_alone(case: Case, lane: Lane, workload: Workload, gpu: Gpu | None) -> CaseProcess:
    arm, cores = lane
    process = CaseProcess(arm, case, case.timeout or workload.measuring.timeout)
    process.other = process
    process.begin()
    process.set_up(cores(case), gpu)
    turns = Turns([process], workload, gpu)
    turns.measure(long=True)
    turns.finish()
    arm.end()
    return process


def _shows_more(process: CaseProcess, earlier: ArmResult) -> bool:
    """Whether many calls bring a failure, stalls or more memory."""
    if process.failure:
        return True
    samples = process.result().samples
    times = samples["latency"]
    fifth = max(len(times) // 5, 1)
    return (
        _has_stalls(times, samples["mean_latency"][0])
        or statistics.median(times[-fifth:]) > statistics.median(times[:fifth]) * _DRIFT
        or any(any(samples.get(name, ())) for name in ("memory_growth", "device_memory_growth"))
        or any(
            samples[name][0] > earlier.samples[name][0] + _MORE_MEMORY
            for name in {"host_memory", "device_memory"} & samples.keys() & earlier.samples.keys()
        )
    )


def _has_stalls(times: Sequence[float], mean: float) -> bool:
    """A stall that is too rare for a short pair must be long to matter. `mean` leaves out other programs."""
    typical = statistics.median(times)
    stalled = sum(each - typical for each in times if each > _STALLED_TURN * typical) / len(times)
    return min(stalled, mean - typical) > _STALLS * typical or mean > _DRIFT * typical
