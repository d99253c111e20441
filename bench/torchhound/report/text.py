"""Renders a document for a terminal or a log, where no text is read as markup or as a control code."""

import io
from collections.abc import Iterator

import rich.box
import rich.table
from rich.console import Console
from rich.text import Text

from torchhound.base.printable import printable, printable_command
from torchhound.base.secrets import scrub
from torchhound.report.document import (
    Block,
    Document,
    Facts,
    Heading,
    Items,
    Line,
    Paragraph,
    Styled,
    Table,
    spans,
)

_MOST_WRAPPED_ROWS = 500  # rich takes seconds to lay out thousands


def as_text(document: Document) -> str:
    """For a log or a notification."""
    text = io.StringIO()
    print_document(Console(file=text, width=140), document)
    return text.getvalue()


def print_document(console: Console, document: Document) -> None:
    """A blank line parts the blocks, except that text and facts go directly under a line of text."""
    above = None
    for block in document:
        if not (lines := list(_lines(block, console.width))):
            continue
        continues = isinstance(block, Paragraph | Facts) and isinstance(above, Heading | Paragraph)
        if above and not (continues or isinstance(block, Items)):
            console.line()
        for line in lines:
            console.print(line, soft_wrap=isinstance(line, Text) and bool(line.no_wrap))
        above = block


def plain(value: object, style: str = "") -> Text:
    """Text that is read neither as rich's markup nor as the terminal's control codes."""
    return Text(printable(scrub(str(value))), style=style)


def _lines(block: Block, width: int) -> Iterator[Text | rich.table.Table]:
    match block:
        case Heading(text, _, style) | Paragraph(text, style) if line := _line(text, style):
            yield line
        case Items(lines):
            yield from map(_line, lines)
        case Facts(facts, label_width, style):
            for label, value in facts:
                if value and label == "reproduce":  # a command stays on one line, so that it can be pasted
                    yield Text(
                        label.ljust(label_width) + printable_command(scrub(value)), style, no_wrap=True
                    )
                elif value:
                    yield plain(label.ljust(label_width) + value, style)
        case Table() if block.rows:
            aligned = _aligned(block)
            fits = max(line.cell_len for line in aligned) <= width
            if fits or len(block.rows) > _MOST_WRAPPED_ROWS:
                yield Text("\n", no_wrap=True).join(aligned)
            else:
                yield _wrapped(block.narrow or block)


def _line(line: Line, style: str = "") -> Text:
    parts = (plain(span, span.style if isinstance(span, Styled) else "") for span in spans(line))
    return Text.assemble(*parts, style=style)


def _aligned(table: Table) -> list[Text]:
    """The header, a rule, and one line for each row."""
    rows = [[_line(title, "bold") for title in table.header], *(list(map(_line, row)) for row in table.rows)]
    for title, column in zip(table.header, zip(*rows, strict=True), strict=True):
        width = max(cell.cell_len for cell in column)
        for cell in column:
            cell.align("right" if title in table.numbers else "left", width)
    header, *lines = map(Text("   ").join, rows)
    return [header, Text("─" * header.cell_len), *lines]


def _wrapped(table: Table) -> rich.table.Table:
    """The cells wrap, and are never cut."""
    grid = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for title in table.header:
        grid.add_column(_line(title), justify="right" if title in table.numbers else "left", overflow="fold")
    for row in table.rows:
        grid.add_row(*map(_line, row))
    return grid
