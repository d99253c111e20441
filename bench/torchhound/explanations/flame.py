"""Sums the stacks of two builds' profiles into the boxes of a differential flame graph."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from torchhound.explanations.changes import Changes
from torchhound.explanations.profiles import Profiles
from torchhound.explanations.sources import Function
from torchhound.records.explanation import FlameBox

_NARROWEST, _MOST_BOXES = 0.002, 400
# In a graph that is deeper than this, the functions that only pass a call on are left out.
_DEEPEST, _PASSED_ON = 24, 0.97


@dataclass
class _Node:
    control: float = 0
    treatment: float = 0
    width: float = 0
    gained: float = 0
    own_gain: float = 0
    children: dict[Function, "_Node"] = field(default_factory=dict)


def flame_boxes(profiles: Profiles, changes: Changes) -> tuple[FlameBox, ...]:
    """Parents come before their children. Only the changes that are above the noise count as gained."""
    root, gains = _Node(), changes.gains
    for stack, (old, new) in changes.seconds.items():
        gained = new - old if gains.get(changes.row_of(stack), 0) * (new - old) > 0 else 0
        path = [root]
        for function in stack:
            path.append(path[-1].children.setdefault(function, _Node()))
        for node in path:
            node.control += old
            node.treatment += new
            node.width += new - min(gained, 0)
            node.gained += gained
        path[-1].own_gain = gained
    if not root.width:
        return ()
    least, least_gain = _NARROWEST * root.width, 0.02 * max(map(abs, gains.values()), default=0)

    def boxes(function: Function | None, node: _Node, depth: int, is_short: bool) -> Iterator[FlameBox]:
        place = profiles.place(function) if function else None
        is_cause, is_edited = abs(node.own_gain) > least_gain, bool(place and place.edit)
        passes_on = any(child.width > _PASSED_ON * node.width for child in node.children.values())
        if is_shown := not (is_short and place and passes_on and not (is_cause or is_edited)):
            yield FlameBox(
                name=place.name if place else "all",
                location=f"{place.file}:{place.line}" if place and place.file else "",
                depth=depth,
                control=node.control,
                treatment=node.treatment,
                width=node.width,
                gained=node.gained if abs(node.gained) > least_gain else 0,
                is_cause=is_cause,
                is_edited=is_edited,
            )
        for name, child in sorted(node.children.items()):
            if child.width >= least:
                yield from boxes(name, child, depth + is_shown, is_short)

    found = list(boxes(None, root, 0, False))
    while len(found) > _MOST_BOXES or max(box.depth for box in found) > _DEEPEST:
        found = list(boxes(None, root, 0, True))
        if len(found) <= _MOST_BOXES:
            break
        least *= 2
    return tuple(found)
