"""A chart as inline SVG. Its colours are the stylesheet's variables, so one drawing serves both themes."""

import json
import re
from collections.abc import Sequence
from functools import lru_cache

import altair as alt
import vl_convert
from markupsafe import Markup

_WIDTH = 1100
_CONFIG = {
    "background": None,
    "font": "Liberation Sans, Arial, Helvetica, sans-serif",  # all equally wide; vl-convert has the first
    "view": {"stroke": None},
    "axis": {
        "domain": False,
        "ticks": False,
        "gridColor": "var(--line)",
        "labelColor": "var(--dim)",
        "labelFontSize": 12,
        "labelPadding": 8,
        "titleColor": "var(--dim)",
        "titleFontSize": 12,
        "titleFontWeight": "normal",
        "titlePadding": 8,
    },
    "text": {"color": "var(--dim)", "fontSize": 12},
    "mark": {"aria": False},
}
_PADDING, _LETTER, _LONGEST = 5, 6, 64
_LABEL = Markup(
    '<text x="{x}" y="{y:.1f}" text-anchor="end" fill="var(--ink)" font-size="12" '
    f'font-family="{_CONFIG["font"]}">{{name}}</text>'
)
_ORIGIN = re.compile(r'transform="translate\([\d.]+,([\d.]+)\)"')
# Vega leaves tooltips out of an SVG, but writes a mark's description as an escaped attribute.
_DESCRIBED = re.compile(r'<path aria-label="([^"]*)"([^>]*)/>')


def draw(*layers: alt.Chart, height: int, rows: Sequence[str] = ()) -> Markup:
    """`rows` label equal bands from the top. We draw them, because Vega is very slow to measure labels."""
    spec = alt.layer(*layers).to_dict(validate=False)
    names = [name if len(name) <= _LONGEST else f"{name[: _LONGEST - 21]}…{name[-20:]}" for name in rows]
    left = _PADDING + _LETTER * max((len(name) + 2 for name in names), default=0)
    size = {"width": _WIDTH, "height": height, "autosize": {"type": "fit-x", "contains": "padding"}}
    padding = dict.fromkeys(("top", "right", "bottom"), _PADDING) | {"left": left}
    svg = _convert(json.dumps(spec | size | {"padding": padding, "config": _CONFIG}))
    top = float(_ORIGIN.findall(svg)[0])
    labels = (
        _LABEL.format(x=left - 8, y=top + height * (row + 0.5) / len(names) + 4, name=name)
        for row, name in enumerate(names)
    )
    return Markup(f"{svg.removesuffix('</svg>')}{''.join(labels)}</svg>")


@lru_cache(maxsize=128)
def _convert(spec: str) -> str:
    svg = vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])
    return _DESCRIBED.sub(r"<path\2><title>\1</title></path>", svg)
