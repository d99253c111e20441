"""A store in a local folder."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from torchhound.store.objects import LAST_KEY, MissingObjectError, reader


class FolderStore:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.location = str(root)

    def create(self, key: str, content: bytes | Path) -> bool:
        with self._draft(key, content) as draft:
            try:
                os.link(draft, self.root / key)  # unlike a rename, this fails if the name is taken
            except FileExistsError:
                return False
        return True

    def replace(self, key: str, content: bytes) -> None:
        with self._draft(key, content) as draft:
            draft.replace(self.root / key)

    def delete(self, key: str) -> None:
        (self.root / key).unlink(missing_ok=True)

    def read(self, key: str) -> bytes:
        return self._existing(key).read_bytes()

    def download(self, key: str, path: Path) -> None:
        shutil.copyfile(self._existing(key), path)

    def exists(self, key: str) -> bool:
        return (self.root / key).is_file()

    def keys(self, prefix: str, after: str = "", before: str = LAST_KEY) -> list[str]:
        def walk(folder: str) -> Iterator[str]:
            for entry in self._entries(folder):
                key = folder + entry.name
                if not key.startswith(prefix):
                    continue
                if not entry.is_dir():
                    yield key
                elif after < f"{key}/{LAST_KEY}" and f"{key}/" < before:
                    yield from walk(f"{key}/")

        return sorted(key for key in walk(prefix[: prefix.rfind("/") + 1]) if after < key < before)

    def folders(self, folder: str) -> list[str]:
        return sorted(entry.name for entry in self._entries(folder) if entry.is_dir())

    def _entries(self, folder: str) -> list[os.DirEntry[str]]:
        try:
            return [entry for entry in os.scandir(f"{self.root}/{folder}") if not entry.name.startswith(".")]
        except (FileNotFoundError, NotADirectoryError):
            return []

    def _existing(self, key: str) -> Path:
        if not self.exists(key):
            raise MissingObjectError(self.location, key)
        return self.root / key

    @contextmanager
    def _draft(self, key: str, content: bytes | Path) -> Iterator[Path]:
        """Write the content to a temporary file. Its name starts with a dot, so Parquet readers skip it."""
        draft = (self.root / key).with_name(f".{uuid.uuid4().hex}")
        draft.parent.mkdir(parents=True, exist_ok=True)
        try:
            with reader(content) as source, draft.open("wb") as file:
                shutil.copyfileobj(source, file)
                file.flush()
                os.fsync(file.fileno())
            yield draft
        finally:
            draft.unlink(missing_ok=True)
