"""PNG files of 8-bit RGB, in which each pixel is stored as its difference from the one to its left."""

import importlib
import random
import struct
import zlib
from pathlib import Path
from typing import Any

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_SUB_FILTER = b"\x01"
# Small steps between neighbours, which compress about as well as a photograph's.
_STEPS = bytes((value % 15 - 7) % 256 for value in range(256))


def write_png(path: Path, size: int, generator: random.Random) -> None:
    """A square image of random streaks."""
    rows = b"".join(_SUB_FILTER + generator.randbytes(3 * size).translate(_STEPS) for _ in range(size))
    header = struct.pack(">IIBBBBB", size, size, 8, 2, 0, 0, 0)
    chunks = _chunk(b"IHDR", header), _chunk(b"IDAT", zlib.compress(rows, 1)), _chunk(b"IEND", b"")
    path.write_bytes(_SIGNATURE + b"".join(chunks))


def read_png(torch: Any, path: Path) -> Any:
    """The bytes of a file that `write_png` made, as (height, width, 3)."""
    content = path.read_bytes()
    width, height, length = struct.unpack_from(">16xII9xI4x", content)
    data = bytearray(zlib.decompress(content[41 : 41 + length]))
    if hasattr(torch, "frombuffer"):
        rows = torch.frombuffer(data, dtype=torch.uint8)
    else:  # OneFlow, which also has no cumsum of bytes
        rows = torch.from_numpy(importlib.import_module("numpy").frombuffer(data, "uint8"))
    return rows.view(height, -1)[:, 1:].view(height, width, 3).cumsum(1).to(torch.uint8)


def _chunk(kind: bytes, content: bytes) -> bytes:
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))
