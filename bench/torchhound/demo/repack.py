"""Rewrites a published wheel so that it looks like the nightly of another commit."""

import base64
import copy
import csv
import hashlib
import io
import re
import struct
import zipfile
from collections.abc import Mapping
from pathlib import Path

from packaging.utils import parse_wheel_filename

_LOCAL_HEADER = struct.Struct("<26xHH")  # it ends with the lengths of the name and of the extra field
_SIZES_FOLLOW_DATA = 0x08


def repack(
    source: Path, folder: Path, version: str, files: Mapping[str, bytes], commit: str | None = None
) -> Path:
    """Write the wheel to `folder` under another version and commit, with `files` replaced."""
    package = parse_wheel_filename(source.name)[0]
    target = folder / "-".join((package, version, *source.name.split("-")[2:]))
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as new:
        info = next(name.partition("/")[0] for name in old.namelist() if name.endswith(".dist-info/METADATA"))
        stem = info.removesuffix(".dist-info")

        def rename(name: str) -> str:
            return f"{package}-{version}{name.removeprefix(stem)}" if name.startswith(f"{stem}.") else name

        stamp = _assign(old.read(f"{package}/version.py"), "__version__", version)
        changed = {
            **files,
            f"{package}/version.py": _assign(stamp, "git_version", commit) if commit else stamp,
            f"{info}/METADATA": re.sub(
                rb"(?m)^Version: .*$", f"Version: {version}".encode(), old.read(f"{info}/METADATA"), count=1
            ),
        }
        for member in old.infolist():
            if member.filename not in {*changed, f"{info}/RECORD"}:
                _copy_compressed(old, member, new, rename(member.filename))
        listed = {row[0]: row[1:] for row in csv.reader(old.read(f"{info}/RECORD").decode().splitlines())}
        for name, content in changed.items():
            new.writestr(rename(name), content)
            listed[name] = [_record_hash(content), str(len(content))]
        record = io.StringIO()
        csv.writer(record).writerows([rename(name), *facts] for name, facts in listed.items())
        new.writestr(rename(f"{info}/RECORD"), record.getvalue())
    return target


def _assign(module: bytes, name: str, value: str) -> bytes:
    return re.sub(rf"(?m)^{name} = .*$".encode(), f"{name} = {value!r}".encode(), module)


def _record_hash(content: bytes) -> str:
    return "sha256=" + base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")


def _copy_compressed(old: zipfile.ZipFile, member: zipfile.ZipInfo, new: zipfile.ZipFile, name: str) -> None:
    """zipfile can copy a member only by compressing it again, which for torch takes most of a minute."""
    assert old.fp
    assert new.fp
    old.fp.seek(member.header_offset)
    old.fp.seek(sum(_LOCAL_HEADER.unpack(old.fp.read(_LOCAL_HEADER.size))), io.SEEK_CUR)
    entry = copy.copy(member)
    entry.filename, entry.extra, entry.header_offset = name, b"", new.fp.tell()
    entry.flag_bits &= ~_SIZES_FOLLOW_DATA
    new.fp.write(entry.FileHeader())
    new.fp.write(old.fp.read(member.compress_size))
    new.filelist.append(entry)
    new.start_dir = new.fp.tell()
