"""Reads the output that a worker wrote for one call, and compares two outputs."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from torchhound.base.secrets import scrub
from torchhound.measure.rounding import Tolerance
from torchhound.measure.worker.output_values import BLOCK
from torchhound.records.results import Agreement

_SHOWN_STEPS = 12
_FEW = 8  # the items of a list of up to this many numbers are separate quantities

# A place is a hash of the steps that lead to a part, so it is the same in every output of a case.
# Ignoring a place also ignores everything inside it.
_WHOLE_OUTPUT = 0


@dataclass(eq=False, repr=False, slots=True)
class OutputPart:
    """One value in an output: a container, an array, a number, or something that must match exactly."""

    parent: "OutputPart | None"
    step: str
    """How to get it from its parent, such as `[2]` or `.loss`."""
    kind: str = ""
    """Empty if the value could not be read at all."""
    skipped: str = ""
    """Why some or all of it cannot be compared."""
    text: str = ""
    number: int | float = 0
    length: int = 0
    children: dict[str, "OutputPart"] = field(default_factory=dict)
    names: Sequence[str] = ()
    """The fields of a named tuple."""
    dtype: str = ""
    """Set for an array, and for a list whose items are stored as one."""
    shape: Sequence[int] = ()
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)
    """The `values`. If they are a sample, also their `positions`, and `blocks` or `checksums`."""

    def __str__(self) -> str:
        if self.kind == "array":
            return f"{self.dtype}{list(self.shape)}"
        if self.kind == "number":
            return _show(self.number)
        if self.kind == "object":
            return "an object"
        return self.text or f"{self.kind} of {self.length}"

    @property
    def path(self) -> str:
        steps, part = [], self
        while part.parent:
            names = {f"[{index}]": f".{name}" for index, name in enumerate(part.parent.names)}
            steps.append(names.get(part.step, part.step))
            part = part.parent
        if len(steps) > _SHOWN_STEPS:
            steps[_SHOWN_STEPS // 2 : -_SHOWN_STEPS // 2] = ["..."]
        return "output" + "".join(reversed(steps))


# Every part, starting with the returned value itself.
Output = list[OutputPart]


def read_output(described: Mapping[str, Any] | None, path: Path) -> Output | None:
    """Read what the worker's `write_output` wrote. `described` is None if the case opted out."""
    if described is None:
        return None
    parts: list[OutputPart] = []
    pieces: defaultdict[tuple[int, str], list[NDArray[Any]]] = defaultdict(list)
    try:
        with path.open("rb") as file:
            for _ in range(described["lines"]):
                fields = json.loads(file.readline())
                number = fields.pop("part")
                if "section" in fields:
                    numbers = np.frombuffer(file.read(fields["bytes"]), fields["type"], fields["bytes"] // 8)
                    pieces[number, fields["section"]].append(numbers)
                elif "parent" in fields:
                    parts.append(_new_part(fields, parts))
                else:
                    parts[number].skipped = fields["skipped"]
    except (OSError, ValueError) as error:
        return [OutputPart(None, "", skipped=f"its file could not be read ({error})")]
    for (number, section), arrays in pieces.items():
        parts[number].arrays[section] = np.concatenate(arrays)
    return parts


def _new_part(fields: dict[str, Any], parts: Sequence[OutputPart]) -> OutputPart:
    above = fields.pop("parent")
    parent = parts[above] if parts else None
    if "target" in fields:
        fields["text"] = f"a reference to {parts[fields.pop('target')].path}"
    part = OutputPart(parent, **fields)
    if parent and parent.children.setdefault(part.step, part) is not part:
        parent.children[part.step] = OutputPart(parent, part.step, skipped="several keys look the same")
    return part


@dataclass
class OutputComparison:
    """What a comparison of two outputs found."""

    differences: dict[int, str] = field(default_factory=dict)
    """A description of each difference by place, in the order of the output."""
    skipped: list[str] = field(default_factory=list)
    """The parts that cannot be compared, each with the reason."""
    is_one_sided: bool = False
    """Some part was skipped in one output only, or for another reason in each."""
    compared: int = 0
    """The values and arrays that were compared."""
    examined: set[int] = field(default_factory=set)
    """The places that were reached and not ignored."""

    def agreement(self) -> tuple[Agreement | None, str]:
        """`same` has a detail if some parts were skipped, alike in both outputs, and the rest agree."""
        if self.differences:
            return "different", scrub(next(iter(self.differences.values())))
        if not self.skipped:
            return "same" if self.compared else None, ""
        detail = self.skipped[0] + (f" (and {len(self.skipped) - 1} more)" if self.skipped[1:] else "")
        return "same" if self.compared and not self.is_one_sided else "uncompared", scrub(detail)


def compare(
    control: Output | None, treatment: Output | None, ignored: Set[int] = frozenset()
) -> OutputComparison:
    """Finds every difference, except at the `ignored` places."""
    if control is None and treatment is None:
        return OutputComparison()
    if control is None or treatment is None:
        reason = f"output: the {'treatment' if control else 'control'} did not record it"
        return OutputComparison(skipped=[reason], is_one_sided=True)
    found = OutputComparison()
    if control[0].text == treatment[0].text == "None":
        return found
    pending, largest = [(control[0], treatment[0], _WHOLE_OUTPUT)], _largest_float(control)
    while pending:
        old, new, place = pending.pop()
        if place in ignored:
            continue
        found.examined.add(place)
        if reason := old.skipped or new.skipped:
            found.skipped.append(f"{old.path}: {reason}")
            found.is_one_sided |= old.skipped != new.skipped
        if not (old.kind and new.kind):
            continue
        if _form(old) != _form(new):
            found.differences[place] = f"{old.path}: {old} became {new}"
        elif old.dtype != new.dtype or (not old.dtype and (old.length or new.length)):
            olds, news = _children(old), _children(new)
            if (keys := hash((place, "keys"))) not in ignored:
                found.examined.add(keys)
                for step, detail in _missing_children(old, new, olds, news):
                    found.differences.setdefault(keys, detail)
                    found.differences[hash((place, step))] = detail
            pending += [(olds[key], news[key], hash((place, key))) for key in reversed(olds) if key in news]
        elif reason:
            continue
        elif not np.array_equal(old.arrays.get("positions", ()), new.arrays.get("positions", ())):
            found.skipped.append(f"{old.path}: the arms sampled it differently")
            found.is_one_sided = True
        else:
            # A value has a place of its own, so that its type is still compared when it is ignored.
            for index in range(old.length) if old.dtype and 0 < old.length <= _FEW else [None]:
                if (value := hash((place, f"value {index}"))) not in ignored:
                    found.examined.add(value)
                    found.compared += 1
                    if detail := _value_difference(old, new, largest, index):
                        found.differences[value] = detail
    return found


def _form(part: OutputPart) -> tuple[str, str]:
    """What must match before values or children can be compared."""
    if part.kind == "array":
        return part.kind, str(part)
    return part.kind, "" if part.kind in ("mapping", "record") else str(part.length)


def _value_difference(old: OutputPart, new: OutputPart, largest: float, index: int | None) -> str:
    if old.kind == "number":
        return _number_difference(old, new, largest)
    if old.dtype:
        return _array_difference(old, new, largest, index)
    return f"{old.path}: {old} became {new}" if old.text != new.text else ""


def _largest_float(output: Output) -> float:
    floats = [np.array([part.number for part in output if isinstance(part.number, float)])]
    floats += [part.arrays["values"] for part in output if "values" in part.arrays]
    sizes = (np.abs(each[np.isfinite(each)]) for each in floats if each.dtype.kind == "f")
    return float(max(each.max(initial=0) for each in sizes))


def _children(part: OutputPart) -> dict[str, OutputPart]:
    """Unpacks a list that was stored as an array, for when the other arm's was not."""
    if part.dtype in ("", "text") or part.skipped:
        return part.children
    items = [
        OutputPart(part, f"[{index}]", "exact", text=str(bool(value)))
        if part.dtype == "bool"
        else OutputPart(part, f"[{index}]", "number", number=value)
        for index, value in enumerate(part.arrays["values"].tolist())
    ]
    return {item.step: item for item in items}


def _missing_children(
    old: OutputPart, new: OutputPart, olds: dict[str, OutputPart], news: dict[str, OutputPart]
) -> Iterator[tuple[str, str]]:
    """Yields the step to each child that differs, or "" for the container itself, with a description."""
    if "text" in (old.dtype, new.dtype):
        yield "", f"{old.path}: the types of its items changed"
    if not new.skipped:
        yield from ((step, f"{child.path} is missing") for step, child in olds.items() if step not in news)
    if not old.skipped:
        yield from ((step, f"{child.path} is new") for step, child in news.items() if step not in olds)
    if old.length != new.length:
        yield "", f"{old.path}: {old} became {new}"


def _number_difference(old: OutputPart, new: OutputPart, largest: float) -> str:
    if old.number == new.number:
        return ""
    if isinstance(old.number, int) and isinstance(new.number, int):
        return f"{old.path}: {old} became {new}"
    before, after = (
        replace(each, dtype="float", arrays={"values": np.array([float(each.number)])}) for each in (old, new)
    )
    return _array_difference(before, after, largest)


@np.errstate(all="ignore")
def _array_difference(old: OutputPart, new: OutputPart, largest: float, index: int | None = None) -> str:
    """Describe the difference at `index`, or else the first difference. Empty if there is none."""
    if all(np.array_equal(numbers, new.arrays[name], equal_nan=True) for name, numbers in old.arrays.items()):
        return ""
    before, after = old.arrays["values"], new.arrays["values"]
    tolerance = None
    if before.dtype.kind == "f" or old.dtype.startswith("q"):
        before, after = before.astype(float, copy=False), after.astype(float, copy=False)
        tolerance = Tolerance(old.dtype, before, after, largest)
    wrong = np.flatnonzero(tolerance.wrong_values(before, after) if tolerance else before != after)
    positions = old.arrays.get("positions")
    if wrong.size and (index is None or index in wrong):
        first = wrong[0] if index is None else index
        change = f"{_show(before[first].item())} became {_show(after[first].item())}"
        values = "values" if positions is None else "sampled values"
        return (
            f"{_value_path(old, first if positions is None else positions[first])}: "
            + ("the text changed" if old.dtype == "text" else change)
            + (f" ({wrong.size} of {before.size} {values} differ)" if before.size > 1 else "")
        )
    if positions is None:
        return ""
    if tolerance:
        olds, news = (each.arrays["blocks"].reshape(-1, 6).T for each in (old, new))
        starts, nans, least, greatest, sums, squares = olds
        changed = (nans != news[1]) | tolerance.wrong_sums(sums, news[4], squares, BLOCK)
        changed |= tolerance.wrong_values(least, news[2]) | tolerance.wrong_values(greatest, news[3])
    else:
        starts, checksums = old.arrays["checksums"].reshape(-1, 2).T
        changed = checksums != new.arrays["checksums"][1::2]
    if not changed.any():
        return ""
    place = _value_path(old, starts[changed][0])
    return f"{place}: the block of values that starts here differs ({changed.sum()} of {changed.size} blocks)"


def _value_path(part: OutputPart, position: int) -> str:
    """The path of one value of an array."""
    if not part.shape or part.kind == "set":
        return part.path
    index = np.unravel_index(int(position) // (2 if "complex" in part.dtype else 1), part.shape)
    return f"{part.path}[{', '.join(map(str, index))}]"


def _show(number: float) -> str:
    return f"{number:.8g}" if isinstance(number, float) else str(number)
