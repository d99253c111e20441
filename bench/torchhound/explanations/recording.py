"""Has the two processes of a pair record their profiles, in short turns and in random order."""

import math
import random
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from torchhound.measure.arm import Message
from torchhound.measure.case_process import CaseProcess

_TURN_SECONDS, _MOST_LOOPS = 0.001, 50
_LEAST_TURNS, _MOST_TURNS = 5, 40
# A call that takes this long gets only a few turns.
_SLOW_SECONDS, _FEW_TURNS = 0.25, 3

Processes = Sequence[CaseProcess]


class ProfileFailedError(Exception):
    """The case, or the profiler, failed in one of the builds."""


def record_turns(processes: Processes, seconds: float, without: str = "") -> list[Message]:
    """Each arm's profile. If `without` names a stage of `torch.compile`, turn it off and only time."""
    call = max(reply["elapsed"] for reply in ask_each(processes, "warm_up", without=without))
    loops = min(math.ceil(_TURN_SECONDS / max(call, 1e-9)), _MOST_LOOPS)
    least, end = _FEW_TURNS if call > _SLOW_SECONDS else _LEAST_TURNS, time.monotonic() + seconds
    for turn in range(_MOST_TURNS):
        if turn >= least and time.monotonic() > end:
            break
        ask_each(processes, "turn", loops=loops, recorded=not without)
    return ask_each(processes, "result")


def record_first_calls(processes: Processes, calls: int) -> list[Message]:
    ask_each(processes, "first_calls", calls=calls)
    return ask_each(processes, "result")


def one_after_the_other(processes: Processes, record: Callable[[Processes], list[Message]]) -> list[Message]:
    """For a case whose arms cannot be set up at once. Both keep the same number of turns."""
    results = {}
    for process in random.sample(processes, len(processes)):
        (results[process],) = record([process])
        process.arm.end()
    turns = min(len(result["turns"]) for result in results.values())
    return [results[process] | {"turns": results[process]["turns"][:turns]} for process in processes]


def record_operators(processes: Processes, traces: Sequence[Path], of_set_up: bool) -> list[Message] | None:
    """Each arm's operators with their counts and bytes, and its trace. None if a build has no profiler."""
    replies = []
    for process, trace in zip(processes, traces, strict=True):
        replies.append(process.ask("profile", step="operators", trace=str(trace), of_set_up=of_set_up))
        process.arm.end()
        if process.failure:
            raise ProfileFailedError(process.failure.detail or process.failure.status)
    return [reply["operators"] for reply in replies] if all(replies) else None


def ask_each(processes: Processes, step: str, **arguments: Any) -> list[Message]:
    order = random.sample(processes, len(processes))
    replies = {process: process.ask("profile", step=step, **arguments) for process in order}
    if failure := next((process.failure for process in processes if process.failure), None):
        raise ProfileFailedError(failure.detail or failure.status)
    return [replies[process] for process in processes]
