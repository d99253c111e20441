"""Draws the details of a process that should not matter, but move its data and so change its speed.

If they were fixed, they would give one arm a small advantage in every pair, which looks like a real change.
"""

import random
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from torchhound.builds.environments import Environment

_PAGE, _LONGEST_NAME = 4096, 128
# The path of a Unix socket has at most 107 characters, and cases put sockets in their temporary folder.
_LONGEST_TEMP_FOLDER = 60


@dataclass(frozen=True)
class Layout:
    padding: int = 0
    """The length of an extra environment variable."""
    link_length: int = 0
    """The length of the name of a link through which the environment is reached. 0 stands for no link."""
    temp_share: float = 0
    """How long the temporary folder's name is, from 0 for the shortest to 1 for the longest."""
    seed: int = 0
    """From this the worker draws the offsets of its allocations. 0 stands for none."""

    @classmethod
    def draw(cls, draws: random.Random, with_link: bool) -> Self:
        link_length = draws.randint(1, _LONGEST_NAME) if with_link else 0
        return cls(draws.randrange(_PAGE), link_length, draws.random(), draws.randrange(1, 1 << 32))

    @property
    def variables(self) -> dict[str, str]:
        return {"LAYOUT_PADDING": "x" * self.padding} if self.padding else {}

    def temp_folder(self, parent: Path, name: str) -> Path:
        room = _LONGEST_TEMP_FOLDER - len(bytes(parent / name))
        return parent / (name + "t" * round(room * self.temp_share))

    def linked(self, environment: Environment, parent: Path, name: str) -> Environment:
        """The environment under another path. Only a virtual environment is known to work there."""
        if not (self.link_length and (environment.folder / "pyvenv.cfg").exists()):
            return environment
        link = parent / (name + "e" * self.link_length)
        link.symlink_to(environment.folder)
        return replace(environment, python=link / environment.python.relative_to(environment.folder))
