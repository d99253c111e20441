"""Finds the functions and operators whose own time differs between two builds' profiles."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from torchhound.explanations.noise import differences, typical
from torchhound.explanations.profiles import Profiles, Stack
from torchhound.explanations.sources import Function
from torchhound.records.explanation import Change, Place

CALLABLE = Function("", "the case's callable")

SAMPLE_SECONDS = 0.003  # the sampler waits for a millisecond, and then for the GIL
_MOST_CHANGES = 8
# A change is shown if it is this share of the whole call, and this share of the largest change.
_SHARE_OF_CALL, _SHARE_OF_LARGEST = 0.003, 0.05
# Pairs are added for a row in doubt if it is this share of the largest change that is certain.
_WORTH_MORE_PAIRS = 0.5
# A function that is this short, and gains or loses this many calls, counts towards its caller.
_SHORT_SECONDS, _MANY_CALLS = 5e-6, 10


class Changes:
    def __init__(self, profiles: Profiles) -> None:
        self._profiles = profiles
        self._calls = dict(zip(profiles.stacks, profiles.calls().T, strict=True))
        stacks, times = profiles.times(lambda stack: stack)
        self._stack_times = stacks, times
        self._trimmed = True
        self._inlined = self._short_calls(self._seconds())
        self._rows, by_row = profiles.times(self.row_of)
        resolution = SAMPLE_SECONDS if profiles.is_sampled else 0
        self._found = differences(by_row, _SHARE_OF_CALL, True, resolution)
        if not self._found.is_real.any():  # trimming also removes a stall that only some calls have
            with_stalls = differences(by_row, _SHARE_OF_CALL, False, resolution)
            if with_stalls.is_real.any():
                self._found, self._trimmed = with_stalls, False
        sizes = np.abs(self._found.gained) * self._found.is_real
        self._largest = float(sizes.max())
        shown = [
            row
            for row in np.argsort(-sizes)[:_MOST_CHANGES]
            if sizes[row] > _SHARE_OF_LARGEST * self._largest
        ]
        self._shown = sorted(shown, key=lambda row: -self._found.gained[row])

    @property
    def is_in_doubt(self) -> bool:
        sizes = np.abs(self._found.gained)
        return bool((self._found.is_in_doubt & (sizes > _WORTH_MORE_PAIRS * self._largest)).any())

    @property
    def gains(self) -> dict[Function, float]:
        """The seconds that each of the rows that are shown has gained."""
        return {self._rows[row]: float(self._found.gained[row]) for row in self._shown}

    @cached_property
    def seconds(self) -> dict[Stack, tuple[float, float]]:
        """Each stack's own time, in the control and in the treatment."""
        return self._seconds()

    def listed(self) -> tuple[Change, ...]:
        return tuple(map(self._change, self._shown))

    def row_of(self, stack: Stack) -> Function:
        owner = self._owner(stack)
        return owner[-1] if owner else CALLABLE

    def _owner(self, stack: Stack) -> Stack:
        """The start of the stack, up to the function or operator that its time counts towards.

        For an operator that is the outermost one, since it is the one that the Python code names.
        """
        end = len(stack)
        if stack and not stack[-1].file:
            while end > 1 and not stack[end - 2].file:
                end -= 1
        else:
            while end > 1 and stack[end - 2 : end] in self._inlined:
                end -= 1
        return stack[:end]

    def _seconds(self) -> dict[Stack, tuple[float, float]]:
        stacks, times = self._stack_times
        old, new = np.mean([typical(pair, self._trimmed) for pair in times], axis=0).tolist()
        return dict(zip(stacks, zip(old, new, strict=True), strict=True))

    def _short_calls(self, seconds: Mapping[Stack, tuple[float, float]]) -> set[Stack]:
        """Each caller with a short function that it calls more or less often, which is the caller's doing.

        A short function that was edited keeps its time. So does a new one, unless its caller is new too.
        """
        calls: defaultdict[Stack, np.ndarray] = defaultdict(lambda: np.zeros(2))
        spent: defaultdict[Stack, float] = defaultdict(float)
        for stack, count in self._calls.items():
            calls[stack[-2:]] += count
            spent[stack[-2:]] += sum(seconds[stack])
        return {
            edge
            for edge, (old, new) in calls.items()
            if len(edge) == 2 and all(function.file for function in edge)
            if abs(new - old) >= _MANY_CALLS and spent[edge] / (old + new) < _SHORT_SECONDS
            if (edits := [self._profiles.place(function).edit for function in edge])[1] in ("", edits[0])
            if edits[1] != "edited"
        }

    def _change(self, row: int) -> Change:
        function, gained = self._rows[row], self._found.gained[row]
        stacks = [stack for stack in self.seconds if self.row_of(stack) == function]
        moved = {
            stack: np.sign(gained) * (self.seconds[stack][1] - self.seconds[stack][0]) for stack in stacks
        }
        by_owner: defaultdict[Stack, float] = defaultdict(float)
        inner: defaultdict[Function, float] = defaultdict(float)
        for stack, seconds in moved.items():
            by_owner[self._owner(stack)] += seconds
            if stack and not stack[-1].file and stack[-1] != function:
                inner[stack[-1]] += seconds
        place = self._profiles.place(function)
        most = max(inner, key=inner.__getitem__, default=None)
        name = f"{place.name} > {most.name}" if most and inner[most] > abs(gained) / 2 else place.name
        old, new = sum((self._calls[stack] for stack in by_owner), np.zeros(2))
        return Change(
            **place.model_dump() | {"name": name},
            control=self._found.control[row],
            treatment=self._found.treatment[row],
            calls=None
            if self._profiles.is_sampled or function == CALLABLE
            else (round(old, 2), round(new, 2)),
            caller=self._caller(max(by_owner, key=by_owner.__getitem__)),
        )

    def _caller(self, stack: Stack) -> Place | None:
        callers = [self._profiles.place(function) for function in reversed(stack[:-1]) if function.file]
        return next((place for place in callers if place.edit), callers[0] if callers else None)
