"""Records that are stored twice, because their loss could not otherwise be noticed or repaired."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from torchhound.store.objects import Store, key_under, repair
from torchhound.store.records import encode_record, intact_record
from torchhound.store.snapshot import Snapshot

T = TypeVar("T")


def copy_key(key: str) -> str:
    return key_under("copies", key)


def create_copied(store: Store, key: str, record: Any) -> bool:
    """Store the record and its copy, unless the key already has a record that can be read."""
    content = encode_record(record)
    if store.exists(copy_key(key)) or not store.create(key, content):
        if read_copied(store, key, type(record)) is not None:
            return False
        repair(store, key, content)
    store.replace(copy_key(key), content)
    return True


def has_copied(store: Store, key: str) -> bool:
    """Whether the record was ever written."""
    return store.exists(key) or store.exists(copy_key(key))


def prefetch_copied(snapshot: Snapshot, keys: Sequence[str]) -> None:
    """Fetch the records in parallel, and then the copies of those that are missing."""
    snapshot.prefetch(keys)
    snapshot.prefetch(copy_key(key) for key in keys if not snapshot.exists(key))


def copied_keys(store: Store, prefix: str) -> list[str]:
    """The keys under `prefix`, including those of records that have only their copy left."""
    copies = copy_key(prefix)
    own = (key for key in store.keys(prefix) if not key.startswith(copies))
    return sorted({*own, *(prefix + key.removeprefix(copies) for key in store.keys(copies))})


def read_copied(store: Store, key: str, kind: type[T]) -> T | None:
    """Read a record that must exist. If it is damaged or missing, report that and use its copy."""
    record = intact_record(store, key, kind)
    if record is None and store.exists(copy_key(key)):
        return intact_record(store, copy_key(key), kind)
    return record


def add_copies(store: Store, prefix: str, records: Mapping[str, bytes]) -> None:
    """Add the copies under `prefix` that an older release or a killed process did not write."""
    copies = set(store.keys(copy_key(prefix)))
    for key, content in records.items():
        if key.startswith(prefix) and copy_key(key) not in copies:
            store.create(copy_key(key), content)


def repair_copied(store: Store, key: str, kind: type) -> bool:
    """Restore the record from its copy, or the copy from the record. False if neither can be read."""
    copy = copy_key(key)
    is_whole = intact_record(store, key, kind) is not None
    has_copy = store.exists(copy) and intact_record(store, copy, kind) is not None
    if is_whole != has_copy:
        source, destination = (key, copy) if is_whole else (copy, key)
        repair(store, destination, store.read(source))
    return is_whole or has_copy
