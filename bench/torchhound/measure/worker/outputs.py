"""The tensors that a call returned, written out for the driver to compare."""

import array
from collections.abc import Iterator
from typing import Any, BinaryIO

from . import Message

MOST_VALUES = 1 << 20  # compared per case; beyond that, tensors are sampled evenly
CHUNK = 1 << 12  # values converted at a time, so that comparing does not raise the peak


def tensors(value: Any) -> Iterator[Any]:
    if isinstance(value, (list, tuple, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tensors(item)
    elif all(hasattr(value, name) for name in ("shape", "dtype", "reshape", "tolist")):
        yield value


def write_output(value: Any, file: BinaryIO) -> list[Message]:
    """Write the values of every tensor in `value` as doubles, and return their descriptions."""
    found = list(tensors(value))
    described = []
    for tensor in found:
        flat = (tensor.detach() if hasattr(tensor, "detach") else tensor).reshape(-1)
        flat = flat[:: flat.shape[0] * len(found) // MOST_VALUES + 1]
        dtype, start = str(tensor.dtype).rpartition(".")[2], file.tell()
        for offset in range(0, flat.shape[0], CHUNK):
            values = flat[offset : offset + CHUNK].tolist()
            if "complex" in dtype:
                values = [part for number in values for part in (number.real, number.imag)]
            array.array("d", values).tofile(file)
        described.append({"dtype": dtype, "shape": list(tensor.shape), "count": (file.tell() - start) // 8})
    return described
