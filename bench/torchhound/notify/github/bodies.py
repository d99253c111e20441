"""Shortens a document's Markdown to the size that GitHub accepts."""

import re
from bisect import bisect_right
from itertools import accumulate

from torchhound.base.wording import counted
from torchhound.report.markdown import code

LIMIT = 65_536

_LONGEST_SPAN = 2000
_SHORTEST_BLOCK = 500
_CODE_SPAN = re.compile(r"(?<!`)(`+)(?!`)(.+?)(?<!`)\1(?!`)")


def fit(markdown: str, room: int) -> str:
    """Drops the last rows of the longest tables and lists, so that the text after them is kept."""
    markdown = _CODE_SPAN.sub(_shortened_span, markdown).encode(errors="replace").decode()
    if len(markdown) <= room:
        return markdown
    blocks = markdown.split("\n\n")

    def shortened(most: int) -> str:
        return "\n\n".join(_cut(block, most) for block in blocks)

    fitting = bisect_right(range(_SHORTEST_BLOCK + 1, room), room, key=lambda most: len(shortened(most)))
    return _cut(shortened(_SHORTEST_BLOCK + fitting), room)


def _shortened_span(span: re.Match[str]) -> str:
    return code(f"{span[2][:_LONGEST_SPAN]}…") if len(span[2]) > _LONGEST_SPAN else span[0]


def _cut(text: str, room: int) -> str:
    if len(text) <= room:
        return text
    lines = text.split("\n")
    kept = bisect_right(list(accumulate(len(line) + 1 for line in lines)), room - len(_notice(len(lines))))
    return "\n".join(lines[:kept]) + _notice(len(lines) - kept)


def _notice(rows: int) -> str:
    return f"\n\n*{counted(rows, 'row')} left out to fit GitHub's size limit.*"
