"""The store as one page sees it: fetched once, with what cannot be read noted and passed over."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from torchhound.errors import TorchhoundError
from torchhound.store import Store
from torchhound.store.objects import DamagedObjectError
from torchhound.store.view import View

T = TypeVar("T")


class NoPageError(TorchhoundError):
    """The address names nothing that the store holds."""


class Snapshot(View):
    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.problems: set[str] = set()
        self._attempts: dict[str, tuple[Any, str]] = {}

    def guard(self, read: Callable[[], T]) -> T | None:
        """What `read` gives. A failure gives None, and joins `problems`."""
        try:
            return read()
        except TorchhoundError as error:
            self.problems.add(str(error))
            return None

    def attempt(self, name: str, read: Callable[[], T]) -> T | None:
        """As `guard`, but worked out once for each `name`."""
        if name not in self._attempts:
            try:
                self._attempts[name] = read(), ""
            except TorchhoundError as error:
                self._attempts[name] = None, str(error)
            except (LookupError, ValueError, OSError) as error:
                self._attempts[name] = None, str(DamagedObjectError(self.location, name, repr(error)))
        value, problem = self._attempts[name]
        if problem:
            self.problems.add(problem)
        return cast(T | None, value)
