"""One page of a list that may be long."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from torchhound.pages.paths import NoPageError

T = TypeVar("T")

PAGE_SIZE = 30


@dataclass(frozen=True)
class ListPage(Generic[T]):
    rows: Sequence[T]
    number: int
    """The first page is 1."""
    has_older: bool


def page_span(number: int) -> tuple[int, int]:
    """The position of a page's first row, and of the next page's."""
    return (number - 1) * PAGE_SIZE, number * PAGE_SIZE


def page_number(text: str) -> int:
    if not (text.isascii() and text.isdecimal() and len(text) < 7 and int(text) > 0):
        raise NoPageError(f"{text} is not the number of a page.")
    return int(text)
