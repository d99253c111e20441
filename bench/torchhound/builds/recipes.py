"""Source builds: a commit becomes a wheel, kept in the store by commit and recipe with its log."""

import datetime as dt
import logging
import os
import re
import shlex
import subprocess
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.tags import sys_tags
from packaging.utils import canonicalize_name

from torchhound.builds.build import Build, Wheel
from torchhound.builds.cache import Cache
from torchhound.builds.commits import Repo
from torchhound.builds.pip_settings import pip_settings, uv_flags
from torchhound.builds.uv import Uv
from torchhound.builds.wheels import Wheels
from torchhound.errors import TorchhoundError
from torchhound.ids import digest
from torchhound.programs import kill_group, last_words, start_tied, without_passwords
from torchhound.settings import Recipe
from torchhound.store import Store
from torchhound.store.records import agree_on, find_record

log = logging.getLogger(__name__)

# What uv prints after a backend's own error. It names no cause, and would crowd out the lines that do.
_UV_TRAILER = re.compile(r"^error: Failed to build .*\n.*The build backend returned an error[\s\S]*", re.M)
# What uv and the system say of an outage or a full disk. Neither is the commit's fault.
_FAULT = re.compile(r"error sending request for url|HTTP status server error|No space left on device")

ANY_PACKAGE = Recipe(command='uv build --wheel --no-sources $UV_FLAGS --out-dir "$WHEEL_DIR"')
PYTORCH = Recipe(
    command="""\
set -e
if command -v ccache >/dev/null; then
  for language in C CXX CUDA; do export "CMAKE_${language}_COMPILER_LAUNCHER=ccache"; done
  export CCACHE_BASEDIR="$PWD" CCACHE_NOHASHDIR=1
fi
if grep -q '^\\[dependency-groups\\]' pyproject.toml; then
  uv pip install $UV_FLAGS --group dev
else
  uv pip install $UV_FLAGS --requirement requirements.txt setuptools wheel cmake ninja
fi
if [ "$(uname -sm)" = "Linux x86_64" ] && [ -f cmake/Modules/FindMKL.cmake ]; then
  uv pip install $UV_FLAGS mkl-static mkl-include
fi
export CMAKE_PREFIX_PATH="$VIRTUAL_ENV${CMAKE_PREFIX_PATH:+:$CMAKE_PREFIX_PATH}"
uv build --wheel --no-build-isolation --out-dir "$WHEEL_DIR"
""",
    variables={"BUILD_TEST": "0"},
    libraries={
        "torchvision": "https://github.com/pytorch/vision",
        "torchaudio": "https://github.com/pytorch/audio",
    },
)
# With no isolation, or the library would be compiled against a release in place of the commit's wheel.
_LIBRARY = """\
set -e
uv pip install $UV_FLAGS "$AGAINST" {requirements}
uv build --wheel --no-build-isolation --out-dir "$WHEEL_DIR"
"""


class BuildFailedError(TorchhoundError):
    """The commit itself does not build."""


@dataclass(frozen=True)
class _Order:
    repo: Repo
    commit: str
    recipe: Recipe
    against: Wheel | None = None

    @property
    def prefix(self) -> str:
        how = self.recipe.command, self.recipe.variables, self.against and self.against.sha256
        return f"compiled/{self.commit}/{digest(how, next(iter(sys_tags())))}"


def package_of(requirement: str) -> str:
    """The name that a requirement starts with, or nothing for a path or a URL."""
    name = re.match(r"\s*([\w.-]+)\s*(?:$|[\[<>=!~;@(])", requirement)
    return canonicalize_name(name[1]) if name else ""


class Compiler:
    def __init__(self, recipe: Recipe, cache: Cache, store: Store, wheels: Wheels) -> None:
        self._recipe = recipe
        self._cache = cache
        self._store = store
        self._wheels = wheels

    def build(self, repo: Repo, commit: str, requirements: Sequence[str] = ()) -> Build:
        """The commit's wheel, with the recipe's libraries that `requirements` name. Each is compiled once."""
        recipe = self._recipe_for(repo, commit)
        wheel = self._wheel(_Order(repo, commit, recipe))
        named = set(map(package_of, requirements))
        libraries = tuple(
            self._library(Repo(location, self._cache), repo.describe(commit).date, wheel, recipe)
            for name, location in sorted(recipe.libraries.items())
            if canonicalize_name(name) in named
        )
        return Build(name=f"git:{repo.location}@{commit}", wheel=wheel, libraries=libraries, commit=commit)

    def _recipe_for(self, repo: Repo, commit: str) -> Recipe:
        is_pytorch = repo.read(commit, "aten/src/ATen/native/native_functions.yaml") is not None
        default = PYTORCH if is_pytorch else ANY_PACKAGE
        return Recipe(
            command=self._recipe.command or default.command,
            variables=default.variables | self._recipe.variables,
            libraries=default.libraries | self._recipe.libraries,
        )

    def _library(self, repo: Repo, moment: dt.datetime, against: Wheel, recipe: Recipe) -> Wheel:
        commit = repo.last_before(moment)
        needs = [each for each in _build_requirements(repo, commit) if package_of(each) != against.package]
        command = _LIBRARY.format(requirements=shlex.join(needs))
        return self._wheel(_Order(repo, commit, Recipe(command=command, variables=recipe.variables), against))

    def _wheel(self, order: _Order) -> Wheel:
        return find_record(self._store, f"{order.prefix}.json", Wheel) or self._compile(order)

    def _compile(self, order: _Order) -> Wheel:
        log.info("Building %s", order.commit[:12])
        with self._cache.scratch() as scratch:
            order.repo.checkout(order.commit, scratch / "source")
            status = self._run(order, scratch)
            output = without_passwords((scratch / "log").read_text(encoding="utf-8", errors="replace"))
            log_key = f"{order.prefix}-{digest(output)}.log"
            self._store.create(log_key, output.encode())
            built = sorted((scratch / "wheels").glob("*.whl"))
            if status or len(built) != 1:
                said = last_words(_UV_TRAILER.sub("", output)) or last_words(output)
                cause = said if status else f"it left {len(built)} wheels"
                what = f"Commit {order.commit[:12]}" + (f" of {order.repo.location}" if order.against else "")
                if status and _FAULT.search(output[-4000:]):
                    raise TorchhoundError(f"{what} cannot be built now: {cause}")
                raise BuildFailedError(
                    f"{what} does not build: {cause} (log: {self._store.location}/{log_key})"
                )
            wheel = self._wheels.add(built[0])
        self._wheels.mirror(wheel)
        return agree_on(self._store, f"{order.prefix}.json", wheel)

    def _run(self, order: _Order, scratch: Path) -> int:
        uv = Uv(self._cache)
        python = uv.create_environment(scratch / "environment")
        (python.parent / "uv").symlink_to(uv.program)
        (scratch / "wheels").mkdir()
        variables = {
            "PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}",
            "VIRTUAL_ENV": str(scratch / "environment"),
            "UV_PYTHON": str(python),  # over a .python-version in the checkout
            "UV_FLAGS": " ".join(uv_flags(pip_settings())),
            "WHEEL_DIR": str(scratch / "wheels"),
            "AGAINST": str(self._wheels.path(order.against)) if order.against else "",
            "COMMIT_DATE": order.repo.describe(order.commit).date.isoformat(),
            "CCACHE_DIR": os.environ.get("CCACHE_DIR", str(self._cache.root / "ccache")),
        }
        with (scratch / "log").open("wb") as output:
            process = start_tied(
                ["/bin/sh", "-c", str(order.recipe.command)],
                cwd=scratch / "source",
                env={**os.environ, **uv.variables(), **variables, **order.recipe.variables},
                stdout=output,
                stderr=subprocess.STDOUT,
            )
            try:
                return process.wait()
            finally:
                kill_group(process)


def _build_requirements(repo: Repo, commit: str) -> list[str]:
    try:
        project = tomllib.loads((repo.read(commit, "pyproject.toml") or b"").decode(errors="replace"))
    except tomllib.TOMLDecodeError:  # the build will say so
        project = {}
    return list(project.get("build-system", {}).get("requires", ["setuptools", "wheel"]))
