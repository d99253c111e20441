"""Source builds: a commit becomes a wheel, kept in the store by commit and recipe with its log."""

import logging
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from packaging.tags import sys_tags

from torchhound.builds.build import Build, Wheel
from torchhound.builds.cache import Cache
from torchhound.builds.commits import Repo
from torchhound.builds.pip_settings import pip_settings, uv_flags
from torchhound.builds.uv import Uv
from torchhound.builds.wheels import Wheels
from torchhound.errors import TorchhoundError
from torchhound.ids import digest
from torchhound.programs import kill_group, last_words
from torchhound.settings import Recipe
from torchhound.store import Store
from torchhound.store.records import agree_on, find_record

log = logging.getLogger(__name__)

ANY_PACKAGE = Recipe(command='uv build --wheel --no-sources $UV_FLAGS --out-dir "$WHEEL_DIR"')
PYTORCH = Recipe(
    command="""\
set -e
if command -v ccache >/dev/null; then
  for language in C CXX CUDA; do export "CMAKE_${language}_COMPILER_LAUNCHER=ccache"; done
  export CCACHE_BASEDIR="$PWD" CCACHE_NOHASHDIR=1
fi
uv pip install $UV_FLAGS --exclude-newer "$COMMIT_DATE" --requirement requirements.txt
uv build --wheel --no-build-isolation --out-dir "$WHEEL_DIR"
""",
    variables={"BUILD_TEST": "0"},
)


class BuildFailedError(TorchhoundError):
    """The commit itself does not build."""


class Compiler:
    def __init__(self, recipe: Recipe, cache: Cache, store: Store, wheels: Wheels) -> None:
        self._recipe = recipe
        self._cache = cache
        self._store = store
        self._wheels = wheels

    def build(self, repo: Repo, commit: str, requirements: Sequence[str] = ()) -> Build:
        """The commit's wheel, compiled now unless the store has it."""
        recipe = self._recipe_for(repo, commit)
        prefix = f"compiled/{commit}/{digest(dict(recipe), next(iter(sys_tags())))}"
        wheel = find_record(self._store, f"{prefix}.json", Wheel) or self._compile(
            repo, commit, recipe, prefix
        )
        return Build(name=f"git:{repo.location}@{commit}", wheel=wheel, commit=commit)

    def _recipe_for(self, repo: Repo, commit: str) -> Recipe:
        is_pytorch = repo.read(commit, "aten/src/ATen/native/native_functions.yaml") is not None
        default = PYTORCH if is_pytorch else ANY_PACKAGE
        return Recipe(
            command=self._recipe.command or default.command,
            variables=default.variables | self._recipe.variables,
        )

    def _compile(self, repo: Repo, commit: str, recipe: Recipe, prefix: str) -> Wheel:
        log.info("Building %s", commit[:12])
        with self._cache.scratch() as scratch:
            repo.checkout(commit, scratch / "source")
            status = self._run(recipe, scratch, repo.describe(commit).date.isoformat())
            output = (scratch / "log").read_bytes()
            log_key = f"{prefix}-{digest(output.hex())}.log"
            self._store.create(log_key, output)
            built = sorted((scratch / "wheels").glob("*.whl"))
            if status or len(built) != 1:
                cause = (
                    last_words(output.decode(errors="replace")) if status else f"it left {len(built)} wheels."
                )
                raise BuildFailedError(
                    f"Commit {commit[:12]} does not build: {cause} Log: {self._store.location}/{log_key}"
                )
            wheel = self._wheels.add(built[0])
        self._wheels.mirror(wheel)
        return agree_on(self._store, f"{prefix}.json", wheel)

    def _run(self, recipe: Recipe, scratch: Path, commit_date: str) -> int:
        uv = Uv(self._cache)
        python = uv.create_environment(scratch / "environment")
        (python.parent / "uv").symlink_to(uv.program)
        (scratch / "wheels").mkdir()
        variables = {
            "PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}",
            "VIRTUAL_ENV": str(scratch / "environment"),
            "UV_FLAGS": " ".join(uv_flags(pip_settings())),
            "WHEEL_DIR": str(scratch / "wheels"),
            "COMMIT_DATE": commit_date,
            "CCACHE_DIR": os.environ.get("CCACHE_DIR", str(self._cache.root / "ccache")),
        }
        with (scratch / "log").open("wb") as output:
            process = subprocess.Popen(
                str(recipe.command),
                shell=True,
                cwd=scratch / "source",
                env={**os.environ, **uv.variables(), **variables, **recipe.variables},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
            try:
                return process.wait()
            finally:
                kill_group(process)
