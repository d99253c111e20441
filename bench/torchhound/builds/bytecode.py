"""Gives an environment the bytecode that another has compiled for the same source files."""

import os
import struct
from contextlib import suppress
from importlib.util import MAGIC_NUMBER, source_from_cache
from pathlib import Path


def share_bytecode(giver: Path, taker: Path) -> None:
    """Both are folders of packages. Python writes bytecode only for what it imports, so little is copied."""
    for parent, _, names in os.walk(giver):
        for name in names if parent.endswith("__pycache__") else ():
            with suppress(OSError, ValueError):  # the taker has no such source, or this is no bytecode
                _copy(Path(parent, name).relative_to(giver), giver, taker)


def _copy(compiled: Path, giver: Path, taker: Path) -> None:
    source, target = source_from_cache(str(compiled)), taker / compiled
    if target.exists() or (giver / source).read_bytes() != (taker / source).read_bytes():
        return
    header, bytecode = _header(giver / source), (giver / compiled).read_bytes()
    if bytecode.startswith(header):
        target.parent.mkdir(exist_ok=True)
        partial = target.with_name(f"{target.name}.{os.getpid()}")
        partial.write_bytes(_header(taker / source) + bytecode[len(header) :])
        partial.replace(target)


def _header(source: Path) -> bytes:
    """Python uses a source's bytecode only if it starts with this (PEP 552). It corrects the path itself."""
    status = source.stat()
    return MAGIC_NUMBER + struct.pack("<3I", 0, int(status.st_mtime) & 0xFFFFFFFF, status.st_size)
