"""Separates the fields that describe a record's workload from those that describe only one run of it."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from torchhound.base.ids import digest
from torchhound.base.secrets import MASK, holds_secret, scrub

_RUN_ID = re.compile(
    r"(?:^|[._-])(?:timestamp|date|datetime|arn|uuid|host|hostname|(?:start|end|commit)_time"
    r"|(?:job|run|workflow|build|commit|partition|instance)_(?:id|name|number|attempt)|[a-z]+ed_at)$",
    re.I,
)
_OF_THE_RUN = re.compile(
    r"(?:^|[._-])(?:commit|sha|branch|url|description|dir|cluster|(?:commit|git)_(?:hash|rev|revision|version))$",
    re.I,
)
# `output` is a file or a number of tokens, and `partition` a part of a cluster or a number of shards.
_OF_THE_RUN_OR_A_SIZE = re.compile(r"(?:^|[._-])(?:output|timeout|partition)$", re.I)
_SIZE = re.compile(r"[(\[]?-?\d[\d.,x ]*[)\]]?[a-z]{0,3}", re.I)
_ID_OR_TIME = re.compile(
    r"(?=\d*[a-f])[0-9a-f]{32,}$|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}|\d{4}-\d\d-\d\d[T ]\d\d:"
)
_PLATFORM = re.compile(
    r"(?:^|[._-])(python|py|cuda|rocm|hip|compiler|gcc|clang|nvcc)(?:[._-]version)?$", re.I
)
_VERSION = re.compile(r"(?<!\d)(\d+\.\d+)(?:\.\d+)*(?:(?:a|b|rc)\d+)?(t\b)?")
_ESSENTIAL = ("benchmark.name", "model.name", "metric.name")
_LONGEST = 160


def workload_options(fields: Mapping[str, str]) -> str:
    """The fields that belong in a series' name, as `name=value, ...`."""
    pairs = ((name, _stable_part(name, value)) for name, value in unpacked(fields))
    listed = ", ".join(f"{name}={value}" for name, value in sorted(pairs) if value)
    return listed if len(listed) <= _LONGEST else f"{listed[: _LONGEST - 12]}… {digest(listed)[:8]}"


def platform_of(fields: Mapping[str, str]) -> list[str]:
    """The Python, the GPU toolkit and the compiler among the fields, such as `cuda 12.4`."""
    found = ((_PLATFORM.search(name), value) for name, value in unpacked(fields))
    named = {(part[1].lower(), minor_version(value)) for part, value in found if part}
    return sorted({f"{'Python' if name in ('py', 'python') else name} {version}" for name, version in named})


def minor_version(version: str) -> str:
    """The version without its patch number. PyPy and free-threaded builds keep their own names."""
    if not (found := _VERSION.search(version)):
        return version
    words = re.findall("[a-z+]+", version[: found.start()].lower())
    maker = "pypy" if "pypy" in version.lower() else words[0] if words else ""
    maker = "" if maker in ("v", "py", "python", "cpython", "cuda", "rocm") else maker
    return f"{maker}{found[1]}{'t' if found[2] or 'free-threading' in version else ''}"


def is_run_id(name: str) -> bool:
    """Whether a field says only when or where a record was measured."""
    return bool(_RUN_ID.search(name))


def without_secrets(fields: Mapping[str, str]) -> dict[str, str]:
    """Drops the fields that hold a secret. A record needs its names, so those are masked instead."""
    kept = {}
    for name, value in fields.items():
        if not _holds_secret(name, value):
            kept[name] = value
        elif name in _ESSENTIAL:
            kept[name] = scrub(value)
    # A JSON object in one field loses only its secret parts.
    for name, value in fields.items():
        if value.startswith("{"):
            inner = dict(unpacked({name: value}))
            if name not in kept or any(_holds_secret(*each) for each in inner.items()):
                kept.pop(name, None)
                kept |= {key: each for key, each in inner.items() if not _holds_secret(key, each)}
    return kept


@lru_cache(maxsize=1 << 16)  # a file's records repeat most of their fields
def _holds_secret(name: str, value: str) -> bool:
    return MASK in value or holds_secret(name, value)


def flat(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in tree.items():
        if isinstance(value, dict):
            yield from flat(value, prefix if name == "extra_info" else f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _stable_part(name: str, value: str) -> str:
    """The part of the value that stays the same from run to run. It is empty if no part does."""
    if value in ("False", "None", "[]"):  # so that a new option, turned off, starts no new series
        return ""
    if _PLATFORM.search(name) and "." in value:
        return minor_version(value)
    if name.startswith(("model.", "inputs.")):
        return value
    is_version = name.lower().endswith("version") and re.search(r"\d\.\d", value) and "model" not in name
    if _OF_THE_RUN_OR_A_SIZE.search(name):
        return value if _SIZE.fullmatch(value) else ""
    is_of_the_run = is_run_id(name) or _OF_THE_RUN.search(name) or _ID_OR_TIME.match(value)
    return "" if is_version or is_of_the_run else value


def unpacked(fields: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Expands JSON objects, which tools write into one field because the database holds only text."""
    for name, value in fields.items():
        inner = [(name, value)]
        if value.startswith("{"):
            with suppress(ValueError, RecursionError):
                inner = [(key, str(each)) for key, each in flat(json.loads(value), f"{name}.")]
        yield from inner
