"""Opens the settings, store and workspace. Imports are lazy, so `--help` stays quick."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from torchhound.base.errors import TorchhoundError
from torchhound.store import Store, open_store
from torchhound.store.folder import FolderStore

if TYPE_CHECKING:
    from torchhound.builds.workspace import Workspace
    from torchhound.settings.model import Settings

# Whatever is first done with a store writes to one of these.
_TOP_FOLDERS = {
    *("bisections", "catalog", "experiments", "imported", "incidents", "mutes", "nightlies", "nights"),
    *("setbacks", "verdicts", "wheels"),
}


def settings_for(store: str | None = None, values: dict[str, Any] | None = None) -> "Settings":
    from torchhound.settings.loading import load_settings

    return load_settings(store, values)


def store_for(store: str | None) -> Store:
    return open_store(settings_for(store).store_location)


def require_store(store: str | None) -> None:
    """Refuse a `--store` that is no store. To a command that only reads, it would look like a quiet one.

    An empty folder is a store. So is the one in the settings, which is absent in a new installation.
    """
    if store is None:
        return
    opened = store_for(store)
    if _TOP_FOLDERS.isdisjoint(opened.folders("")) and not _is_empty_folder(opened):
        raise TorchhoundError(
            f"There is no store at {opened.location}: it holds no night, comparison, bisection or import. "
            "Check --store."
        )


def _is_empty_folder(store: Store) -> bool:
    return isinstance(store, FolderStore) and store.root.is_dir() and not any(store.root.iterdir())


def workspace_for(
    store: str | None = None,
    values: dict[str, Any] | None = None,
    target: str | None = None,
    assignments: Sequence[str] = (),
    variant: str | None = None,
) -> "Workspace":
    """`assignments` and `variant` come from `--set` and `--variant`, and override the settings."""
    from torchhound.builds.workspace import Workspace
    from torchhound.settings.loading import with_assignments

    settings = settings_for(store, values)
    if assignments:
        settings = with_assignments(settings, assignments)
    if variant:
        targets = {
            name: each.model_copy(update={"variant": variant}) for name, each in settings.targets.items()
        }
        settings = settings.model_copy(update={"targets": targets})
    workspace = Workspace(settings)
    return workspace if target is None else workspace.only_target(target)
