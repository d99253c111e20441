"""Pieces of terminal output in which users' text stays text."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rich import box
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.segment import Segment
from rich.table import Table
from rich.text import Text

from torchhound.base.printable import printable, printable_command
from torchhound.base.secrets import scrub


def as_text(report: RenderableType) -> str:
    """For a log or a notification."""
    text = io.StringIO()
    Console(file=text, width=140).print(report, crop=False)
    return text.getvalue()


def plain(value: object, style: str = "") -> Text:
    """Text that is read neither as rich's markup nor as the terminal's control codes."""
    return Text(printable(scrub(str(value))), style=style)


def fact(label: str, value: str, width: int, style: str = "") -> RenderableType:
    """A label in a column of this width, and its value. A command stays on one line, to be pasted."""
    if label == "reproduce":
        return _Unwrapped(f"{label:<{width}}{printable_command(scrub(value))}", style)
    return plain(f"{label:<{width}}{value}", style)


@dataclass(frozen=True)
class _Unwrapped:
    """Lines of any length. Print them with `crop=False`, or rich cuts them at the console's width."""

    lines: str
    style: str

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Segment(self.lines, console.get_style(self.style or "none"))
        yield Segment.line()


def columns(header: tuple[str, str], rows: Sequence[tuple[str, str]]) -> RenderableType:
    """Two columns of any length. A rich table takes seconds to lay out thousands of rows."""
    cells = [(printable(first), printable(second)) for first, second in (header, *rows)]
    width = max(len(first) for first, _ in cells)
    lines = [f"{first:<{width}}   {second}".rstrip() for first, second in cells]
    lines.insert(1, "─" * max(map(len, lines)))
    return _Unwrapped("\n".join(lines), "")


def table(header: Sequence[str], rows: Iterable[Sequence[object]], right: Sequence[str] = ()) -> Table:
    """A table whose cells wrap and are never cut. The columns named in `right` hold numbers."""
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for title in header:
        grid.add_column(title, justify="right" if title in right else "left", overflow="fold")
    for row in rows:
        grid.add_row(*(cell if isinstance(cell, Text) else plain(cell) for cell in row))
    return grid
