"""Lays out a differential flame graph, for the template `explanation.html` to draw."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from torchhound.base.secrets import scrub
from torchhound.records.explanation import FlameBox
from torchhound.report.explanations import signed_seconds
from torchhound.report.phrases import quantity

ROW = 20
_WIDTH = 1100  # in pixels on a wide screen, which the labels are fitted to
_LETTER, _MARGIN, _FEWEST_LETTERS = 6.7, 8, 3


@dataclass(frozen=True)
class Rectangle:
    x: float
    y: int
    width: float
    """`x` and `width` are percentages of the graph's width."""
    style: str
    """Its classes in the stylesheet."""
    label: str
    tooltip: str


def rectangles(boxes: Sequence[FlameBox]) -> Iterator[Rectangle]:
    """Callers are above the functions that they call."""
    lefts = {0: 0.0}
    for box in boxes:
        x, width = lefts.get(box.depth, 0.0), _WIDTH * box.width / boxes[0].width
        lefts |= {box.depth: x + width, box.depth + 1: x}
        direction = "slower" if box.gained > 0 else "faster" if box.gained < 0 else ""
        styles = (direction, "cause" if box.is_cause else "", "edited" if box.is_edited else "")
        place = f"{box.name} ({box.location})" if box.location else box.name
        times = f"{quantity(box.control, 's')} → {quantity(box.treatment, 's')}"
        yield Rectangle(
            x=round(100 * x / _WIDTH, 2),
            y=box.depth * ROW,
            width=round(100 * max(width - 1, 0.5) / _WIDTH, 2),
            style=" ".join(filter(None, styles)),
            label=_label(box, int((width - _MARGIN) / _LETTER)),
            tooltip=f"{place}: {times}" + (", changed in the source" if box.is_edited else ""),
        )


def _label(box: FlameBox, letters: int) -> str:
    """The longest form that fits. Secrets are masked first, since one that is cut cannot be recognized."""
    name, gained = scrub(box.name), f" {signed_seconds(box.gained)}" if box.gained else ""
    short = name.removeprefix("aten::").rpartition(".")[2]
    fitting = (each for each in (name + gained, short + gained, name, short) if len(each) <= letters)
    return next(fitting, f"{short[: letters - 1]}…" if letters >= _FEWEST_LETTERS else "")
