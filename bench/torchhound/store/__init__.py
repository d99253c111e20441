"""The store, which keeps all results and records in a folder or on S3."""

from pathlib import Path

from torchhound.base.errors import TorchhoundError
from torchhound.store.folder import FolderStore
from torchhound.store.objects import Store
from torchhound.store.time_limit import TimeLimitedStore

__all__ = ["Store", "open_store", "open_store_for_pages"]


def open_store(location: str, outage_seconds: float = 0) -> Store:
    """The store at a folder's path or at `s3://bucket/prefix`, where it waits this long in an outage."""
    return _open(location, outage_seconds, is_for_pages=False)


def open_store_for_pages(location: str) -> Store:
    """The same store, but it raises StoreError within seconds if it fails or hangs."""
    return TimeLimitedStore(_open(location, 0, is_for_pages=True))


def _open(location: str, outage_seconds: float, is_for_pages: bool) -> Store:
    if location.startswith("s3://"):
        from torchhound.store.s3 import S3Store  # boto3 is slow to import

        return S3Store(location, outage_seconds, is_for_pages)
    if "://" in location:
        raise TorchhoundError(f"The store {location} is neither a folder nor s3://bucket/prefix.")
    return FolderStore(Path(location).expanduser().absolute())
