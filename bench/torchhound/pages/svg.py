"""A chart as inline SVG. Its colours are the stylesheet's variables, so one drawing serves both themes."""

import json
import re
from functools import lru_cache

import altair as alt
import vl_convert
from markupsafe import Markup

WIDTH = 1100

_CONFIG = {
    "background": None,
    "font": "Liberation Sans, Arial, Helvetica, sans-serif",  # equal widths, and vl-convert has the first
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
# Vega leaves tooltips out of an SVG, but writes a mark's description as an escaped attribute.
_DESCRIBED = re.compile(r'<path aria-label="([^"]*)"([^>]*)/>')


def draw(*layers: alt.Chart, height: int, width: int = WIDTH) -> Markup:
    spec = alt.layer(*layers).to_dict(validate=False)
    size = {"width": width, "height": height, "autosize": {"type": "fit-x", "contains": "padding"}}
    return Markup(_convert(json.dumps(spec | size | {"config": _CONFIG})))


@lru_cache(maxsize=128)
def _convert(spec: str) -> str:
    svg = vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])
    return _DESCRIBED.sub(r"<path\2><title>\1</title></path>", svg)
