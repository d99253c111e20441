"""The store as the pages see it: each object is fetched and decoded once."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from torchhound.base.errors import TorchhoundError
from torchhound.store import Store
from torchhound.store.objects import Damage, collect_damage, if_intact, name_damage
from torchhound.store.view import View

T = TypeVar("T")


class NoPageError(TorchhoundError):
    """The address names nothing that the store holds."""


class Snapshot(View):
    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self._results: dict[str, tuple[Any, Damage]] = {}

    def once(self, name: str, read: Callable[[], T]) -> T | None:
        """`if_intact(read)`, cached under `name`. Each page that asks for it learns of the same damage."""
        if name in self._results:
            for error in self._results[name][1].errors.values():
                name_damage(error)
        else:
            with collect_damage() as damage:
                self._results[name] = if_intact(read), damage
        return cast(T | None, self._results[name][0])
