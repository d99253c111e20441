"""Opens the engine's workspace when a task runs. Importing it any earlier would slow the parsing of DAGs."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torchhound.builds.workspace import Workspace


def open_workspace() -> "Workspace":
    from torchhound.builds.workspace import Workspace

    return Workspace()
