"""Small JSON records: jobs, plans, incidents and the like."""

import json
from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeVar

from pydantic import TypeAdapter

from torchhound.store.masking import masked
from torchhound.store.objects import FORMAT, DamagedObjectError, Store, check_format, if_intact, repair

T = TypeVar("T")

_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


def encode_record(record: Any) -> bytes:
    body = masked(_adapter(type(record)).dump_python(record, mode="json"))
    return json.dumps({"format": FORMAT, **body}, indent=1).encode()


def create_record(store: Store, key: str, record: Any) -> bool:
    """Store a model or a dataclass, unless the key is taken."""
    return store.create(key, encode_record(record))


def read_record(store: Store, key: str, kind: type[T]) -> T:
    try:
        body = json.loads(store.read(key))
        check_format(key, body.pop("format"))
        record: T = _adapter(kind).validate_python(body)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise DamagedObjectError(store.location, key, error) from error
    return record


def intact_record(store: Store, key: str, kind: type[T]) -> T | None:
    """Read a record that should exist. If it is damaged or missing, report that and return None."""
    return if_intact(partial(read_record, store, key, kind))


def find_record(store: Store, key: str, kind: type[T]) -> T | None:
    return read_record(store, key, kind) if store.exists(key) else None


def agree_on(store: Store, key: str, record: T) -> T:
    """Store the record unless the key already has a readable one. Returns the record that is stored."""
    if create_record(store, key, record):
        return record
    if (first := intact_record(store, key, type(record))) is not None:
        return first
    repair(store, key, encode_record(record))
    return record
