"""Runs uv with the indexes, certificates and proxy of the user's pip."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from uv import find_uv_bin

from torchhound.base.programs import run
from torchhound.builds.cache import Cache
from torchhound.builds.pip_settings import pip_settings, uv_flags, uv_variables
from torchhound.records.build import Pin

# With one-line annotations: the requirement, what needs it, and on the next line its index.
_RESOLVED = re.compile(r"^([\w.-]+)(==\S+| @ \S+)(?:.*# via (.*))?.*(?:\n +# from (\S+))?", re.MULTILINE)
_NAME = re.compile(r"(?:^|, )(\w[^\s,]*)(?=, |$)")  # in a list that also has "-r requirements.in"


class Resolved(Pin):
    source: str
    """The address of the index that supplies the package."""

    def is_from(self, index: str) -> bool:
        return _location(self.source) == _location(index)


class Uv:
    def __init__(self, cache: Cache) -> None:
        self.program = Path(find_uv_bin())
        self._cache = cache

    def variables(self, extra_index: str | None = None, wheels: Sequence[Path] = ()) -> dict[str, str]:
        """uv may also take packages from `extra_index`, and from the folders of `wheels`."""
        variables = uv_variables(pip_settings())
        if extra_index:
            variables["UV_INDEX"] = f"{variables.get('UV_INDEX', '')} {extra_index}".strip()
        if wheels:
            folders = [*(wheel.parent.as_uri() for wheel in wheels), variables.get("UV_FIND_LINKS")]
            variables["UV_FIND_LINKS"] = ",".join(filter(None, folders))
        return variables | {
            "UV_CACHE_DIR": str(self._cache.root / "uv"),  # beside the environments, so that links work
            "UV_LINK_MODE": "hardlink",
            "UV_NO_CONFIG": "1",  # ignore a pyproject.toml in the current folder
            "UV_NO_WRAP": "1",  # its errors are read by line
            "UV_PYTHON_DOWNLOADS": "never",
        }

    def create_environment(self, folder: Path) -> Path:
        """Create an empty environment of this Python, and return its interpreter."""
        command = [str(self.program), "venv", "-q", "--no-project", "--python", sys.executable, str(folder)]
        run(command, "Cannot create an environment", self.variables())
        return folder / "bin" / "python"

    def install(self, python: Path, requirements: list[str], what: str, extra_index: str | None) -> None:
        """Install exactly these packages, and none that they depend on."""
        command = [*self._command("pip", "install", python=python), "-q", "--no-deps"]
        run([*command, "--", *requirements], f"Cannot install {what}", self.variables(extra_index))

    def resolve(
        self,
        requirements: list[str],
        failure: str,
        extra_index: str | None = None,
        wheels: Sequence[Path] = (),
        preferred: Sequence[str] = (),
        flags: Sequence[str] = (),
    ) -> list[Resolved]:
        """All the packages that the requirements need, in the `preferred` versions where those fit."""
        command = self._command("pip", "compile")
        style = ["--quiet", "--no-header", "--annotation-style=line", "--emit-index-annotation"]
        with self._cache.scratch() as scratch:
            (listed := scratch / "requirements.in").write_text("\n".join(requirements), encoding="utf-8")
            # uv keeps the versions that it finds in the file that it is about to write.
            (output := scratch / "requirements.txt").write_text("\n".join(preferred), encoding="utf-8")
            variables = self.variables(extra_index, wheels)
            run([*command, *style, *flags, "--output-file", output, listed], failure, variables)
            found = _RESOLVED.findall(output.read_text(encoding="utf-8"))
        return [
            Resolved(package=name, requirement=name + rest, needed_by=tuple(_NAME.findall(via)), source=index)
            for name, rest, via, index in found
        ]

    def build_wheel(self, project: Path, folder: Path, failure: str) -> Path:
        """Build a wheel from a project's folder or source archive."""
        run([*self._command("build"), "--wheel", "--out-dir", folder, project], failure, self.variables())
        return next(folder.glob("*.whl"))

    def forget(self, packages: list[str]) -> None:
        """Drop uv's own links to these packages' files, or removing an environment would free nothing."""
        run([self.program, "cache", "clean", "-q", *packages], "Cannot clean uv's cache", self.variables())

    def _command(self, *words: str, python: Path | str = sys.executable) -> list[str | Path]:
        return [self.program, *words, "--python", python, *uv_flags(pip_settings())]


def _location(url: str) -> tuple[str | None, int | None, str]:
    """uv prints an index's address without its login or default port."""
    parts = urlsplit(url)
    return parts.hostname, parts.port or {"http": 80, "https": 443}.get(parts.scheme), parts.path.rstrip("/")
