"""Renders a document as Markdown that mentions nobody, links nowhere and holds no HTML."""

import re
from collections.abc import Iterable, Sequence

from torchhound.base.printable import printable, printable_command
from torchhound.base.secrets import scrub
from torchhound.report.document import (
    Block,
    Code,
    Document,
    Facts,
    Heading,
    Items,
    Line,
    Paragraph,
    Table,
    spans,
)

# Markdown's own syntax, what GitHub turns into a link by itself, and a command to a bot.
_ACTIVE = re.compile(r"[@#&<>\[\]\\`$~*]|\b_|_\b|://|www\.|gh-\d|[0-9a-f]{7}|^/", re.I)


def as_markdown(document: Document) -> str:
    return "\n\n".join(filter(None, map(_block, document)))


def code(value: object) -> str:
    """A code span, inside which GitHub renders no markup, links no address and mentions nobody."""
    return _span(" ".join(printable(scrub(str(value))).split()))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A table whose cells are Markdown already."""
    lines = (header, ["---"] * len(header), *rows)
    return "\n".join(
        "| " + " | ".join(str(cell).replace("|", r"\|") for cell in line) + " |" for line in lines
    )


def _block(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"{'#' * level} {_line(text)}" if level else f"**{_line(text)}**"
        case Paragraph(text):
            return _line(text)
        case Items(lines):
            return "\n".join(f"- {_line(line)}" for line in lines)
        case Facts(facts):
            return "\n".join(f"- {_line(label)}: {_fact(label, value)}" for label, value in facts if value)
        case Table(header, rows):
            return table(list(map(_line, header)), [list(map(_line, row)) for row in rows]) if rows else ""


def _line(line: Line) -> str:
    result = ""
    for span in spans(line):
        part = code(span) if isinstance(span, Code) else _escaped(str(span))
        # Without a space, the backticks of two code spans would be read as one run.
        result += f" {part}" if result.endswith("`") and part.startswith("`") else part
    return result.strip()


def _escaped(text: str) -> str:
    """Each word that GitHub would act on becomes code. A metric or a unit can come from any tool's file."""
    words = re.split(r"\s", printable(scrub(text)))
    return " ".join(_span(word) if _ACTIVE.search(word) else word for word in words)


def _fact(label: str, value: str) -> str:
    """A command keeps every space, so that it is the same command when pasted."""
    return _span(printable_command(scrub(value))) if label == "reproduce" else code(value)


def _span(text: str) -> str:
    text = re.sub("`{80,}", "`" * 79, text)  # GitHub reads no span whose fence has over 80 backticks
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if "`" in text else ""
    return f"{fence}{padding}{text}{padding}{fence}" if text else ""
