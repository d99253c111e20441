"""Markdown made fit to post: it pings nobody, links nowhere, and is not too long."""

import re
from bisect import bisect_right
from itertools import accumulate

from torchhound.base.wording import counted
from torchhound.report.markdown import code

LIMIT = 65_536

_LONGEST_SPAN = 2000
_LEAST_BLOCK = 500
_CONTROLS = re.compile(r"[^\S\n]|[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_TABLE_RULE = re.compile(r"^(?=.*-)[ >|:*+.)\d-]+$", re.M)
_TOKEN = re.compile(r"(?<!`)(`+)(?!`)(?P<span>.+?)(?<!`)\1(?!`)|`+|[^ `]+| +")
# Markup beyond emphasis, lists and tables; what GitHub links by itself; and a command to a bot.
_ACTIVE = re.compile(r"[@#&<\[\]\\`$~]|://|www\.|gh-\d|[0-9a-f]{7}|^/", re.I)


def inert(markdown: str) -> str:
    """Headings, emphasis, lists, tables and code spans stay. Any other markup becomes a code span.

    Each span is written anew, whole and inside one line and cell, so GitHub cannot pair backticks otherwise.
    """
    text = _CONTROLS.sub(" ", markdown)
    text = re.sub(r"`{9,}", "`" * 8, text)  # GitHub takes no span with a fence of over 80
    return "\n\n".join(map(_inert_block, _blocks(text)))


def fit(markdown: str, room: int) -> str:
    """Takes rows from the ends of the longest tables and lists, so that what follows them is kept."""
    if len(markdown) <= room:
        return markdown
    blocks = _blocks(markdown)

    def shortened(most: int) -> str:
        return "\n\n".join(_cut(block, most) for block in blocks)

    fitting = bisect_right(range(_LEAST_BLOCK + 1, room), room, key=lambda most: len(shortened(most)))
    return _cut(shortened(_LEAST_BLOCK + fitting), room)


def _blocks(text: str) -> list[str]:
    return re.split(r"\n{2,}", "\n".join(line.rstrip() for line in text.split("\n")).strip("\n"))


def _inert_block(block: str) -> str:
    lines = block.split("\n")
    if _TABLE_RULE.search(block):  # a table is split into cells before its spans are read
        return "\n".join("|".join(map(_inert_text, re.split(r"(?<!\\)\|", line))) for line in lines)
    return "\n".join(map(_inert_text, lines))


def _inert_text(text: str) -> str:
    parts = [""]
    for token in _TOKEN.finditer(text):
        part = token[0]
        if _ACTIVE.search(part) and not re.fullmatch("#{1,6}", part):
            content = token["span"] or part
            part = code(content[:_LONGEST_SPAN] + "…" * (len(content) > _LONGEST_SPAN)) or "` `"
            part = f" {part}" if parts[-1].endswith("`") else part
        parts.append(part)
    return "".join(parts)


def _cut(text: str, room: int) -> str:
    if len(text) <= room:
        return text
    lines = text.split("\n")
    kept = bisect_right(list(accumulate(len(line) + 1 for line in lines)), room - len(_notice(len(lines))))
    return "\n".join(lines[:kept]) + _notice(len(lines) - kept)


def _notice(rows: int) -> str:
    return f"\n\n*{counted(rows, 'row')} left out to fit GitHub's size limit.*"
