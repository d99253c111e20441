"""Checks that both builds return the same outputs from a case's first, second and last call."""

from dataclasses import dataclass, field

from torchhound.base.secrets import scrub
from torchhound.measure.outputs import Output, OutputComparison, compare
from torchhound.records.results import Agreement

_CALLS = ("", "on the second call, ", "on the last call, ")
_LAST = 2

# The driver may hold thousands of cases, so it keeps a larger output only after a difference was seen.
_ALWAYS_KEPT_BYTES, _PART_BYTES = 1 << 14, 500


@dataclass
class CallOutputs:
    """What one arm's calls returned."""

    outputs: list[Output | None] = field(default_factory=list)
    turn_calls: int = 0
    """The calls between the second and the last."""
    problem: str = ""
    """Why an output could not be written."""


class _Variation:
    """The places where the output of one call, with one build, changes from one process to the next."""

    def __init__(self) -> None:
        self.places: dict[int, str] = {}
        """The difference that was seen at each place."""
        self._earlier: Output | None = None

    def update(self, output: Output | None) -> list[str]:
        """Returns the differences at places that vary for the first time."""
        found = compare(self._earlier, output, self.places.keys()).differences
        self.places |= found
        return list(found.values())

    def remember(self, output: Output | None, is_needed: bool) -> None:
        if output and not self._earlier and (is_needed or _size(output) <= _ALWAYS_KEPT_BYTES):
            self._earlier = output


class OutputChecker:
    """Compares one case's outputs, pair after pair, leaving out the places where the control varies.

    A place may have caused mismatches before it was known to vary. The pair that reveals this is `unstable`,
    and the judge then counts only the pairs after it, unless another place has differed in every pair.
    """

    def __init__(self) -> None:
        self._control = _Variation(), _Variation()
        self._treatment = _Variation(), _Variation()
        self._pairs = 0
        self._has_state = False
        """The control's last call has differed from its first."""
        self._has_mismatches = False
        self._always_differ: set[tuple[int, int]] = set()
        """The calls and places at which the arms have differed in every pair."""

    def compare(self, control: CallOutputs, treatment: CallOutputs) -> tuple[Agreement | None, str]:
        if problem := control.problem or treatment.problem:
            return "uncompared", f"it could not be written: {problem}"
        self._pairs += 1
        varied: list[str] = []
        found: list[OutputComparison] = []
        for call, (old, new) in enumerate(zip(control.outputs, treatment.outputs, strict=True)):
            if call < _LAST:
                own = self._control[call]
                varied += (_CALLS[call] + detail for detail in own.update(old))
                self._treatment[call].update(new)
                found.append(self._compare_call(call, old, new))
                own.remember(old, is_needed=bool(found[-1].differences))
                self._treatment[call].remember(new, is_needed=bool(own.places))
            elif not self._has_state:
                # A case with state, such as a training step, may amplify harmless rounding over many calls.
                drift = compare(control.outputs[0], old, self._control[0].places.keys()).differences
                if drift and self._pairs > 1:  # in the first pair, the places that vary are not known yet
                    self._has_state = True
                    varied += (_CALLS[call] + detail for detail in drift.values())
                elif not drift and control.turn_calls == treatment.turn_calls:
                    found.append(self._compare_call(0, old, new))
        if not self._mismatches_stand(found, bool(varied)):
            return "unstable", scrub(varied[0])
        return _worst(found)

    def _compare_call(self, call: int, old: Output | None, new: Output | None) -> OutputComparison:
        varying = self._control[call].places
        found = compare(old, new, varying.keys())
        found.skipped += (f"the control's differs between runs: {detail}" for detail in varying.values())
        if varying and not found.differences:
            in_both = varying.keys() & self._treatment[call].places.keys()
            found.is_one_sided |= len(in_both) < len(varying) and bool(compare(old, new, in_both).differences)
        return found

    def _mismatches_stand(self, found: list[OutputComparison], has_varied: bool) -> bool:
        """Whether earlier mismatches still count, if the control has just varied at a new place."""
        differing = {(call, place) for call, each in enumerate(found) for place in each.differences}
        earlier = self._always_differ
        self._always_differ = earlier & differing if self._pairs > 1 else differing
        if has_varied and self._has_mismatches:
            # A timestamp is seen to vary in the second pair. If one of the places that always differed is
            # seen to vary only later, it differed by chance, and the others may have too.
            examined = {(call, place) for call, each in enumerate(found) for place in each.examined}
            if not self._always_differ or (self._pairs > 2 and not earlier <= examined):
                self._always_differ, self._has_mismatches = set(), False
                return False
        self._has_mismatches |= bool(differing)
        return True


def _worst(found: list[OutputComparison]) -> tuple[Agreement | None, str]:
    results = [each.agreement() for each in found]
    for call, (agreement, detail) in enumerate(results):
        if agreement == "different":
            left_out = "".join(f"; not compared: {scrub(each)}" for each in found[call].skipped[:1])
            return agreement, _CALLS[call] + detail + left_out
    results.sort(key=lambda each: (each[0] != "uncompared", not each[1], not each[0]))
    return results[0] if results else (None, "")


def _size(output: Output) -> int:
    return sum(_PART_BYTES + sum(each.nbytes for each in part.arrays.values()) for part in output)
