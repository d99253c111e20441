"""Reads the values of a tensor, an array or a long list, a small piece at a time.

Nothing here copies a whole tensor, since that would raise the peak memory of the case.
"""

import array
import contextlib
import itertools
import math
import random
import sys
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

CHUNK = 1 << 15  # values read at a time; torch starts its thread pool for more
BLOCK = 256  # consecutive values that share a summary
_MOST_SAMPLED = 1 << 17
_FADE = 300.0

# What the numbers are ("values", "positions", "blocks" or "checksums"), and the numbers.
Section = tuple[str, "array.array[Any]"]


def type_code(dtype: str) -> str:
    """The type of `array.array` that holds values of this dtype exactly."""
    if dtype in ("uint64", "text"):
        return "Q"
    return "q" if "int" in dtype or dtype == "bool" else "d"


def from_items(items: Iterable[Any], dtype: str) -> Iterator[Section]:
    """All the values of a series of Python numbers, with no sampling."""
    remaining = iter(items)
    if "complex" in dtype:
        remaining = (part for number in remaining for part in (number.real, number.imag))
    while values := array.array(type_code(dtype), itertools.islice(remaining, CHUNK)):
        yield "values", values


def items_of(tensor: Any) -> Iterator[Any]:
    """The values of any framework's tensor, as Python objects."""
    flat = tensor.reshape(-1)
    for start in range(0, flat.shape[0], CHUNK):
        yield from flat[start : start + CHUNK].tolist()


def from_tensor(tensor: Any, library: Any, dtype: str, most: int) -> Iterator[Section]:
    """Every value, if there are at most `most`. Otherwise a sample, and summaries that cover every value.

    `library` is torch or NumPy. The sample depends only on the shape, so both arms take the same one.
    """
    size, start = math.prod(tensor.shape), 0
    chance = random.Random(size)
    signs = array.array("d", chance.choices((-1, 1), k=BLOCK if size > most else 0))
    for piece in _pieces(tensor) if size else ():
        values = _copy(piece, library, dtype)
        if size <= most:
            yield "values", values
            continue
        count = math.ceil(len(values) * min(most, _MOST_SAMPLED) / size)
        chosen = sorted(set(chance.choices(range(len(values)), k=count)))
        yield "values", array.array(values.typecode, [values[each] for each in chosen])
        yield "positions", array.array("q", [start + each for each in chosen])
        if values.typecode == "d" or dtype.startswith("q"):
            with library.errstate(all="ignore") if library.__name__ == "numpy" else contextlib.nullcontext():
                summaries = _summaries(array.array("d", values), start, signs, library)
            yield "blocks", summaries
        else:
            yield "checksums", array.array("q", [start, zlib.crc32(values)])
        start += len(values)


def _pieces(tensor: Any) -> Iterator[Any]:
    """Views that cover the tensor in row-major order, whatever its strides."""
    size = math.prod(tensor.shape)
    if size <= CHUNK:
        yield tensor
    elif rows := CHUNK // (size // tensor.shape[0]):
        for start in range(0, tensor.shape[0], rows):
            yield tensor[start : start + rows]
    else:
        for row in range(tensor.shape[0]):
            yield from _pieces(tensor[row])


def _copy(piece: Any, library: Any, dtype: str) -> "array.array[Any]":
    """A complex number takes two places."""
    code, is_complex = type_code(dtype), "complex" in dtype
    values = array.array(code, [0]) * (math.prod(piece.shape) * (1 + is_complex))
    wide = "complex128" if is_complex else {"d": "float64", "q": "int64", "Q": "uint64"}[code]
    library.frombuffer(values, dtype=getattr(library, wide)).reshape(piece.shape)[...] = (
        piece.cpu() if library is sys.modules.get("torch") else piece
    )
    return values


def _summaries(
    values: "array.array[float]", start: int, signs: "array.array[float]", library: Any
) -> "array.array[float]":
    """Six numbers for each block: its start, NaN count, minimum, maximum, signed sum and sum of squares.

    With random signs, rounding errors cancel in the sum, and a wrong value or two swapped ones do not.
    """
    values.extend(values[-1:] * (-len(values) % BLOCK))
    blocks = library.frombuffer(values, dtype=library.float64).reshape(-1, BLOCK)
    summaries = array.array("d", [0]) * (6 * len(blocks))
    summaries[::6] = array.array("d", range(start, start + len(values), BLOCK))
    columns = library.frombuffer(summaries, dtype=library.float64).reshape(-1, 6)
    missing = library.isnan(blocks)
    if missing.any():
        columns[:, 1] = missing.sum(1)
        blocks[missing] = 0
    columns[:, 2], columns[:, 3] = library.amin(blocks, 1), library.amax(blocks, 1)
    # Huge values, such as those of a mask, fade smoothly to zero, or they would drown the others in the sums.
    faded = blocks.clip(-1e30, 1e30)
    weights = faded / _FADE
    weights *= weights
    weights *= weights
    weights += 1
    faded /= weights
    faded *= library.frombuffer(signs, dtype=library.float64)
    columns[:, 4] = faded.sum(1)
    faded *= faded
    columns[:, 5] = faded.sum(1)
    return summaries
