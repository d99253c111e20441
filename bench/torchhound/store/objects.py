"""What every store offers, and the version of what goes into one."""

import io
from pathlib import Path
from typing import BinaryIO, Protocol

from torchhound.errors import TorchhoundError

FORMAT = 1


class MissingObjectError(TorchhoundError):
    def __init__(self, location: str, key: str) -> None:
        super().__init__(f"The store {location} holds no {key}.")


class DamagedObjectError(TorchhoundError):
    def __init__(self, location: str, key: str, cause: object) -> None:
        summary = str(cause).partition("\n")[0]
        super().__init__(f"{key} in the store {location} is damaged: {summary}")


class Store(Protocol):
    """Whole objects under keys. A reader never sees part of one."""

    location: str

    def create(self, key: str, content: bytes | Path) -> bool:
        """Write the object unless the key is taken. Of several writers, exactly one gets True."""

    def replace(self, key: str, content: bytes) -> None:
        """Write the object whatever is there. Only for summaries, which can be rebuilt."""

    def delete(self, key: str) -> None:
        """Remove the object if it is there. Results are never removed."""

    def read(self, key: str) -> bytes: ...

    def download(self, key: str, path: Path) -> None: ...

    def exists(self, key: str) -> bool: ...

    def keys(self, prefix: str) -> list[str]:
        """The keys that start with `prefix`, sorted."""


def reader(content: bytes | Path) -> BinaryIO:
    return content.open("rb") if isinstance(content, Path) else io.BytesIO(content)


def check_format(key: str, found: int) -> None:
    if found > FORMAT:
        raise TorchhoundError(
            f"{key} is in store format {found}, and this torchhound reads up to format {FORMAT}. Upgrade it."
        )
