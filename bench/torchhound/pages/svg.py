"""Draws the marks of a chart as inline SVG.

Horizontal positions are percentages, so a chart fits any width and its text keeps its size. Colours are
classes of the stylesheet, so one drawing serves both themes.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from markupsafe import Markup, escape

from torchhound.base.printable import printable
from torchhound.base.secrets import scrub

LINE_HEIGHT = 16
_LETTER_WIDTH, _LABEL_GAP, _LEAST_LABEL_WIDTH = 7, 8, 56

_Y = float | str
"""Pixels from the top, or a percentage such as `50%`."""


@dataclass(frozen=True)
class Scale:
    """Maps the values from `low` to `high` onto the positions from `start` to `end`."""

    low: float
    high: float
    start: float = 0
    end: float = 100

    def __call__(self, value: float) -> float:
        """A value outside the range is drawn at its edge."""
        share = min(max((value - self.low) / (self.high - self.low), 0), 1)
        return self.start + share * (self.end - self.start)


def line(x1: float, y1: _Y, x2: float, y2: _Y, style: str, tooltip: str = "") -> Markup:
    return _element("line", style, tooltip, x1=_percent(x1), y1=y1, x2=_percent(x2), y2=y2)


def band(left: float, top: float, right: float, bottom: float, style: str, tooltip: str = "") -> Markup:
    width = _percent(right - left)
    return _element("rect", style, tooltip, x=_percent(left), y=top, width=width, height=bottom - top)


def column(left: float, right: float, style: str) -> Markup:
    """A band as high as the chart."""
    return _element("rect", style, "", x=_percent(left), width=_percent(right - left), height="100%")


def dot(x: float, y: _Y, style: str, tooltip: str = "", radius: float = 4) -> Markup:
    return _element("circle", style, tooltip, cx=_percent(x), cy=y, r=radius)


def cross(x: float, y: float, style: str, tooltip: str) -> Markup:
    return _element("text", f"cross {style}", tooltip, "×", x=_percent(x), y=y)


def label(x: float, y: float, text: str, style: str = "") -> Markup:
    """Centred on `x`. Near an edge it starts or ends there instead, so that it stays inside the chart."""
    reach = min(1.5 * len(text), 50)  # half of its width, in percent of a chart on a phone
    anchor = "start" if x < reach else "end" if x > 100 - reach else "middle"
    return _element("text", f"{anchor} {style}", "", text, x=_percent(x), y=y)


def canvas(marks: Iterable[Markup], height: float) -> Markup:
    return Markup('<svg class="marks" height="{:g}">{}</svg>').format(height, Markup().join(marks))


def chart(marks: Iterable[Markup], height: float, levels: Mapping[float, str]) -> Markup:
    """`levels` has the vertical axis: a label for each height that gets a grid line."""
    width = max([_LEAST_LABEL_WIDTH, *(_LETTER_WIDTH * len(text) + _LABEL_GAP for text in levels.values())])
    labels = (_element("text", "end", "", text, x=width - _LABEL_GAP, y=y) for y, text in levels.items())
    grid = (line(0, y, 100, y, "grid") for y in levels)
    return Markup('<div class="chart"><svg class="axis" width="{}" height="{:g}">{}</svg>{}</div>').format(
        width, height, Markup().join(labels), canvas([*grid, *marks], height)
    )


def _element(name: str, style: str, tooltip: str, text: str = "", **position: float | str) -> Markup:
    values = (value if isinstance(value, str) else f"{round(value, 1):g}" for value in position.values())
    attributes = " ".join(f'{key}="{value}"' for key, value in zip(position, values, strict=True))
    # A chart may have thousands of marks, and `Markup.format` is slow.
    title = f"<title>{_escaped(tooltip)}</title>" if tooltip else ""
    return Markup(
        f'<{name} class="{escape(style.strip())}" {attributes}>{text and _escaped(text)}{title}</{name}>'
    )


def _escaped(text: str) -> str:
    return escape(printable(scrub(text)))


def _percent(x: float) -> str:
    return f"{x:.2f}%"
