"""Writes what a call returned to a file, for the driver to compare.

The file is a series of JSON lines, each with some fields of one numbered part of the output. A line that
has `bytes` is followed by that many bytes of numbers. It is written as the output is walked, without
recursion, so that neither the size nor the depth of an output matters.
"""

import json
import math
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

from . import Message
from .output_parts import WrittenPart, describe

MOST_PARTS = 100_000  # an array or a list of numbers is one part
MOST_VALUES = 1 << 22  # large tensors share this many, and one that exceeds its share is sampled
_SMALL = 1 << 10  # a tensor of this size is never sampled
_LONGEST_MESSAGE = 200

_Line = tuple[Message, bytes]


def write_output(value: Any, file: BinaryIO) -> Message:
    """Returns what `read_output` needs besides the file. Raises only if the file cannot be written."""
    count = 0
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the case may have turned them into errors
        for fields, data in _lines(value):
            file.write(json.dumps(fields).encode() + b"\n")
            file.write(data)
            count += 1
    return {"lines": count}


def _lines(output: Any) -> Iterator[_Line]:
    # The containers that are being walked, by id. Each is kept alive so that no other object gets its id.
    opened: dict[int, tuple[int, Any, Iterator[tuple[str, Any]]]] = {0: (-1, None, iter([("", output)]))}
    large: list[tuple[int, WrittenPart]] = []
    number = 0
    while opened:
        parent, _, children = opened[next(reversed(opened))]
        try:
            child = next(children, None)
        except Exception as error:
            child = None
            yield {"part": parent, "skipped": _reason(error)}, b""
        if child and number >= MOST_PARTS:
            child = None
            yield {"part": parent, "skipped": f"only the first {MOST_PARTS:,} parts are compared"}, b""
        if not child:
            opened.popitem()
            continue
        step, value = child
        part = (
            WrittenPart({"kind": "cycle", "target": opened[id(value)][0]})
            if id(value) in opened
            else _part(value)
        )
        yield {"part": number, "parent": parent, "step": step, **part.fields}, b""
        if part.children:
            opened[id(value)] = number, value, iter(part.children)
        elif part.fields.get("kind") == "array" and math.prod(part.fields["shape"]) > _SMALL:
            large.append((number, part))
        else:
            yield from _numbers(number, part, _SMALL)
        number += 1
    for number, part in large:
        yield from _numbers(number, part, max(MOST_VALUES // len(large), _SMALL))


def _part(value: Any) -> WrittenPart:
    try:
        return describe(value)
    except Exception as error:
        return WrittenPart({"skipped": _reason(error)})


def _numbers(number: int, part: WrittenPart, most: int) -> Iterable[_Line]:
    try:
        for section, numbers in part.read(most) if part.read else ():
            data = numbers.tobytes()
            yield {"part": number, "section": section, "type": numbers.typecode, "bytes": len(data)}, data
    except Exception as error:
        yield {"part": number, "skipped": _reason(error)}, b""


def _reason(error: Exception) -> str:
    message = next((each for each in error.args if isinstance(each, str)), "").partition("\n")[0]
    if len(message) > _LONGEST_MESSAGE:  # cut between words, since a cut secret could not be masked
        message = message[:_LONGEST_MESSAGE].rpartition(" ")[0]
    return f"reading it raised {type(error).__name__}: {message}".removesuffix(": ")
