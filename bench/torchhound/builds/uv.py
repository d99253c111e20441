"""uv, pointed where the user's pip would look."""

import sys
from pathlib import Path

from uv import find_uv_bin

from torchhound.builds.cache import Cache
from torchhound.builds.pip_settings import pip_settings, uv_flags, uv_variables
from torchhound.programs import run


class Uv:
    def __init__(self, cache: Cache) -> None:
        self.program = Path(find_uv_bin())
        self._cache_folder = cache.root / "uv"

    def variables(self, extra_index: str | None = None) -> dict[str, str]:
        variables = uv_variables(pip_settings())
        if extra_index:
            variables["UV_INDEX"] = f"{variables.get('UV_INDEX', '')} {extra_index}".strip()
        return variables | {
            "UV_CACHE_DIR": str(self._cache_folder),  # beside the environments, or links would be copies
            "UV_LINK_MODE": "hardlink",
            "UV_NO_CONFIG": "1",  # the pyproject.toml of whatever folder we are run in has no say
            "UV_NO_WRAP": "1",  # its errors are read by line
            "UV_PYTHON_DOWNLOADS": "never",
        }

    def create_environment(self, folder: Path) -> Path:
        """An empty environment of this Python. Returns its interpreter."""
        command = [str(self.program), "venv", "-q", "--no-project", "--python", sys.executable, str(folder)]
        run(command, "Cannot create an environment", self.variables())
        return folder / "bin" / "python"

    def install(
        self, python: Path, requirements: list[str], what: str, extra_index: str | None = None
    ) -> None:
        flags = uv_flags(pip_settings())
        command = [str(self.program), "pip", "install", "-q", "--python", str(python), *flags]
        run([*command, "--", *requirements], f"Cannot install {what}", self.variables(extra_index))

    def forget(self, packages: list[str]) -> None:
        """Drop uv's own links to these packages' files, or removing an environment would free nothing."""
        run(
            [self.program, "cache", "clean", "--quiet", *packages],
            "Cannot clean uv's cache",
            self.variables(),
        )
