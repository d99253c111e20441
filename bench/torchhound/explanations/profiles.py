"""The profiles of one case, from several pairs of processes, with their stacks matched between the builds."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from torchhound.explanations.noise import Times
from torchhound.explanations.sources import Function, Sources, place_of
from torchhound.measure.arm import Message

Stack = tuple[Function, ...]
"""The outermost function comes first. The empty stack is the case's callable, if that is written in C."""

Row = TypeVar("Row", bound=Hashable)

# The profiler's cost is an estimate, so a function keeps this share of its time however much it has called.
_LEAST_KEPT = 0.1


@dataclass(frozen=True)
class _Process:
    stacks: NDArray[np.intp]
    """For each of the worker's nodes, the number of its stack."""
    seconds: Times
    """By turn and node, for one call of the case."""
    calls: NDArray[np.float64]
    overhead_counts: NDArray[np.float64]
    """By node: the Python calls that it made, the calls of itself, and the calls of C functions."""


class Profiles:
    def __init__(self) -> None:
        self.sources = Sources(), Sources()
        self.place = cache(lambda function: place_of(function, self.sources))
        self.timings: list[Times] = []
        """For each pair, the turns that were timed with no profiler, as one row."""
        self.is_sampled = self.is_compiled = False
        self._numbers: dict[Stack, int] = {(): 0}
        self._pairs: list[list[_Process]] = []
        self._overheads: list[Sequence[float]] = []

    def __len__(self) -> int:
        return len(self._pairs)

    @property
    def stacks(self) -> list[Stack]:
        return list(self._numbers)

    def add(self, results: Sequence[Message]) -> None:
        """Add what the control's and the treatment's workers recorded."""
        self._pairs.append([self._process(*each) for each in zip(results, self.sources, strict=True)])
        self.timings.append(np.array([[[turn["seconds"]] for turn in each["turns"]] for each in results]))
        for result in results:
            self._overheads += result["overheads"]
            self.is_sampled |= result["sampled"]
            self.is_compiled |= result["compiled"]

    def times(self, row_of: Callable[[Stack], Row]) -> tuple[list[Row], list[Times]]:
        """The rows that the stacks belong to, and for each pair the rows' own times."""
        rows: dict[Row, int] = {}
        numbers = np.array([rows.setdefault(row_of(stack), len(rows)) for stack in self._numbers])
        # One estimate serves both builds. Two would differ by chance, and so would equal functions.
        overhead = np.median(self._overheads, axis=0) if self._overheads else np.zeros(3)

        def summed(process: _Process) -> list[np.ndarray]:
            own = np.maximum(
                process.seconds - process.overhead_counts @ overhead, _LEAST_KEPT * process.seconds
            )
            return [np.bincount(numbers[process.stacks], np.maximum(turn, 0), len(rows)) for turn in own]

        return list(rows), [np.array(list(map(summed, pair)), dtype=float) for pair in self._pairs]

    def calls(self) -> NDArray[np.float64]:
        """By arm and stack: how often one call of the case enters it."""
        counts = [
            [np.bincount(each.stacks, each.calls, len(self._numbers)) for each in pair]
            for pair in self._pairs
        ]
        return np.asarray(np.mean(counts, axis=0))

    def _process(self, result: Message, sources: Sources) -> _Process:
        sources.add_import_paths(result["import_paths"])
        stacks: list[Stack] = [()]
        parents, is_python, is_entered = [0], [False], [False]
        for parent, file, line, name in result["nodes"]:
            function, above = sources.function(file, line, name), stacks[parent]
            is_inline = function is None or above[-1:] == (function,)  # as a comprehension is
            stacks.append(above if is_inline or not function else (*above, function))
            parents.append(parent)
            is_python.append(bool(file))
            is_entered.append(not is_inline)
        costs = np.zeros((len(result["turns"]), len(stacks), 3))
        for of_turn, turn in zip(costs, result["turns"], strict=True):
            recorded = np.array(turn["costs"], dtype=np.int64).reshape(-1, 4)
            of_turn[recorded[:, 0]] = recorded[:, 1:] / turn["calls"]
        calls, builtin_calls = costs[:, :, 1:].mean(axis=0).T
        python_calls = calls * is_python
        made = np.bincount(parents, python_calls, len(stacks))
        return _Process(
            stacks=np.array([self._numbers.setdefault(stack, len(self._numbers)) for stack in stacks]),
            seconds=costs[:, :, 0] / 1e9,
            calls=calls * is_entered,
            overhead_counts=np.stack([made, python_calls, builtin_calls], axis=1),
        )
