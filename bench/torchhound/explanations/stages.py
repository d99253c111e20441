"""Finds the stage of `torch.compile` that a change is in."""

from collections.abc import Callable

import numpy as np

from torchhound.explanations.changes import SAMPLE_SECONDS
from torchhound.explanations.noise import Times, differences, interval
from torchhound.explanations.profiles import Profiles, Stack
from torchhound.records.explanation import Stage

_FOLDERS: dict[str, Stage] = {
    "torch/_dynamo/": "Dynamo",
    "torch/_functorch/": "AOTAutograd",
    "torch/_inductor/": "Inductor",
}
# Every stage calls these, for its timers and settings, and to stop Dynamo from tracing it.
_SHARED = tuple(
    f"torch/_dynamo/{name}.py" for name in ("utils", "eval_frame", "external_utils", "decorators")
)
_LEAST_SHARE = 0.003
_LEAST_PAIRS, _MOST_PAIRS = 3, 6
# The stage that is turned off, and where the change is if it still shows.
_STEPS: tuple[tuple[Stage, Stage], ...] = (
    ("Dynamo", "outside"),
    ("AOTAutograd", "Dynamo"),
    ("Inductor", "AOTAutograd"),
)


def stage_of(stack: Stack) -> Stage:
    """The innermost stage on the stack, so that a library such as FX or SymPy counts for its user."""
    files = (function.file for function in reversed(stack) if function.file not in _SHARED)
    stages = (stage for file in files for folder, stage in _FOLDERS.items() if file.startswith(folder))
    return next(stages, "outside")


def stage_in_profile(profiles: Profiles) -> Stage:
    """For the time to compile: the stage whose time changed most."""
    stages, times = profiles.times(stage_of)
    found = differences(times, _LEAST_SHARE, resolution=SAMPLE_SECONDS)
    return stages[np.argmax(np.abs(found.gained) * found.is_real)] if found.is_real.any() else "unclear"


def stage_by_turning_off(gained: float, time_without: Callable[[Stage], Times]) -> Stage:
    """For the compiled code's time: the first stage with which at least half of `gained` appears.

    `time_without` times a fresh pair, with a stage and those after it turned off.
    """
    for off, stage in _STEPS:
        pairs = [time_without(off) for _ in range(_LEAST_PAIRS)]
        while True:
            low, high = sorted(bound / gained for bound in interval(pairs))
            # Uncompiled code may be so slow that its noise is larger than the whole change.
            if low + high > 1 and low > 0 and high - low < max(2, low):
                return stage
            if low + high <= 1 and high < 1:
                break
            if len(pairs) == _MOST_PAIRS:
                return "unclear"
            pairs.append(time_without(off))
    return "Inductor"
