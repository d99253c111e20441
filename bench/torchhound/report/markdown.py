"""Pieces of Markdown in which users' text stays text."""

import re
from collections.abc import Iterable, Sequence

from torchhound.base.printable import printable, printable_command
from torchhound.base.secrets import scrub


def code(value: object) -> str:
    """A code span, inside which GitHub renders no markup, links no address and mentions nobody."""
    return _span(" ".join(printable(scrub(str(value))).split()))


def fact(label: str, value: object) -> str:
    """An item of a list. A command keeps every space, so that it is the same command when pasted."""
    return (
        f"- {label}: {_span(printable_command(scrub(str(value)))) if label == 'reproduce' else code(value)}"
    )


def _span(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if "`" in text else ""
    return f"{fence}{padding}{text}{padding}{fence}" if text else ""


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Cells are Markdown already: pass users' text through `code`."""
    lines = (header, ["---"] * len(header), *rows)
    return "\n".join(
        "| " + " | ".join(str(cell).replace("|", r"\|") for cell in line) + " |" for line in lines
    )
