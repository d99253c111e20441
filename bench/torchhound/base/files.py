"""Reads users' files, with size limits so that a wrong file cannot use up time or memory."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from torchhound.base.errors import TorchhoundError
from torchhound.base.secrets import scrub

MOST_BYTES = 64 << 20
MOST_TYPED_BYTES = 1 << 20  # for what people write by hand
MOST_YAML_BYTES = 16 << 20
MOST_OBJECTS = 1_000_000
MOST_LEVELS = 50

_TOO_DEEP = f"it is nested more than {MOST_LEVELS} levels deep."
_NOT_SPACE = re.compile(r"[^\s\ufeff]")


class UnreadableError(Exception):
    """Says why a file cannot be read. `reading` adds the file's name."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn an error from reading or parsing a file into one message that names the file."""
    try:
        yield
    except OSError as error:
        raise TorchhoundError(f"Cannot read {path}: {error.strerror}.") from error
    except UnreadableError as error:
        raise TorchhoundError(f"{path}: {error}") from error
    except (RecursionError, MemoryError) as error:  # Python's own parser raises either
        raise TorchhoundError(f"{path}: it is nested too deeply to read.") from error
    except ValidationError as error:
        first = error.errors()[0]
        place = quote(".".join(map(str, first["loc"])))
        problem = "should hold named fields" if first["type"] == "model_type" else f"is wrong: {first['msg']}"
        raise TorchhoundError(f"{path}: the field {place} {problem}.") from error


def read_bytes(path: Path, most: int = MOST_BYTES) -> bytes:
    with path.open("rb") as file:
        content = file.read(most + 1)
    if len(content) > most:
        raise UnreadableError(f"the file is over the limit of {most >> 20} MiB.")
    return content


def read_text(path: Path) -> str:
    content = read_bytes(path)
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UnreadableError("the file is not UTF-8 text. Unpack it, or save it as UTF-8.") from error
    if not text.strip():
        raise UnreadableError("the file is empty.")
    return text


def json_documents(text: str) -> list[Any]:
    """The file's one document, or its several if it is JSON Lines."""
    if text.count("{") + text.count("[") > MOST_OBJECTS:
        raise UnreadableError(f"the file is over the limit of {MOST_OBJECTS:,} objects and lists. Split it.")
    decoder, documents, position = json.JSONDecoder(object_pairs_hook=_unique), [], 0
    try:
        while first := _NOT_SPACE.search(text, position):
            if first[0] not in "{[":
                raise json.JSONDecodeError("Extra data", text, first.start())
            document, position = decoder.raw_decode(text, first.start())
            documents.append(document)
    except RecursionError as error:
        raise UnreadableError(_TOO_DEEP) from error
    except ValueError as error:
        raise UnreadableError(f"the JSON is cut off or damaged ({error}). Write or copy it again.") from error
    level = documents
    for _ in range(MOST_LEVELS):
        inner = (each for outer in level for each in (outer.values() if type(outer) is dict else outer))
        level = [each for each in inner if type(each) in (dict, list)]
    if level:
        raise UnreadableError(_TOO_DEEP)
    return documents


def yaml_document(text: str) -> Any:
    """Parse YAML. Numbers are kept as strings, because a short commit hash can look like a number."""
    try:
        check_yaml(text)
        return yaml.load(text, _YamlLoader)
    except (yaml.YAMLError, TypeError) as error:
        cause = " ".join(str(getattr(error, "problem", error)).split())
        line = f"line {mark.line + 1}: " if (mark := getattr(error, "problem_mark", None)) else ""
        raise UnreadableError(f"{line}the YAML is cut off or damaged ({cause}).") from error


def check_yaml(text: str) -> None:
    """Refuse YAML that would take too much time or memory, before any of it is loaded."""
    if len(text.encode()) > MOST_YAML_BYTES:
        raise UnreadableError(f"the file is over the limit of {MOST_YAML_BYTES >> 20} MiB for YAML.")
    level = 0
    for count, event in enumerate(yaml.parse(text, _YamlLoader)):
        if isinstance(event, yaml.AliasEvent):
            raise UnreadableError("it uses a YAML alias, which TorchBench never writes. Spell the value out.")
        level += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if level > MOST_LEVELS:
            raise UnreadableError(_TOO_DEEP)
        if count > MOST_OBJECTS:
            raise UnreadableError(
                f"the file is over the limit of {MOST_OBJECTS:,} names and values for YAML."
            )


def quote(text: str) -> str:
    text = scrub(text)  # first, because a secret that is cut short is not recognized
    return repr(text if len(text) <= 80 else f"{text[:77]}...")


def _unique(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    found: dict[Any, Any] = {}
    for name, value in pairs:
        if found.setdefault(name, value) is not value and found[name] != value:
            raise UnreadableError(f"{quote(str(name))} is there twice, with different values. Remove one.")
    return found


class _YamlLoader(yaml.CSafeLoader):
    def as_written(self, node: Any) -> str:
        return str(self.construct_scalar(node))


for _kind in ("int", "float", "timestamp"):
    _YamlLoader.add_constructor(f"tag:yaml.org,2002:{_kind}", _YamlLoader.as_written)
_YamlLoader.add_constructor(
    "tag:yaml.org,2002:map", lambda loader, node: _unique(loader.construct_pairs(node))
)
