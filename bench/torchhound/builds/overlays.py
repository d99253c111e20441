"""Overlays: a commit's Python files over another commit's wheel, sound only while nothing else differs."""

import hashlib
import io
import zipfile
import zlib
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from torchhound.builds.build import Build, Overlay, Wheel
from torchhound.builds.commits import Repo
from torchhound.store import Store

# Outside the packages, only these are known to play no part in a build. Anything else may.
_INERT = (
    *("docs/*", "doc/*", "test/*", "tests/*", "benchmarks/*", "examples/*", ".github/*", ".circleci/*"),
    *("*.md", "*.rst", "README*", "CHANGE*", "NEWS*", "NOTES*", "AUTHORS*", "CONTRIBUT*", "LICENSE*"),
    *("CODEOWNERS", ".gitignore", ".mailmap", ".lintrunner.toml", ".pre-commit-config.yaml", "tox.ini"),
)
# Python files inside PyTorch's packages that feed its code generator or its compiler.
_GENERATORS = ("torchgen/*", "torch/csrc/*", "torch/utils/hipify/*", "functorch/csrc/*")
_BUILD_FILES = ("setup.py", "setup.cfg", "pyproject.toml", "CMakeLists.txt", "meson.build", "Makefile")


class Layout:
    """How the files of a repository relate to those of a wheel that was built from one of its commits."""

    def __init__(self, repo: Repo, commit: str, wheel: Wheel, wheel_path: Path) -> None:
        self._repo = repo
        self._commit = commit
        self._unchanged: dict[str, bool] = {}
        self._modules = set(wheel.modules)
        with zipfile.ZipFile(wheel_path) as archive:
            self._members = {item.filename: item.CRC for item in archive.infolist()}
        self._compiled = {name.partition(".")[0] for name in self._members if name.endswith(".so")}
        self._sources = set(repo.paths(commit))
        # The packages lie at the top of the repository, or in a folder such as `src`.
        folders = ["", *sorted({path.partition("/")[0] + "/" for path in self._sources if "/" in path})]
        python = [name for name in self._members if name.endswith(".py")]
        self._prefix = max(folders, key=lambda folder: sum(folder + name in self._sources for name in python))
        self._build_text = b"\n".join(repo.read(commit, name) or b"" for name in _BUILD_FILES)

    def needs_compiling(self, old: str, new: str) -> bool:
        """Whether anything differs between two commits that an overlay could not carry."""
        return any(map(self._is_native, self._repo.changed_paths(old, new)))

    def carries(self, commit: str) -> bool:
        """Whether the commit would be sound as an overlay on this wheel."""
        return self._changes(commit) is not None

    def overlay(self, base: Build, commit: str, store: Store) -> Build | None:
        """The commit as an overlay on `base`, this layout's wheel, or None if that would be unsound."""
        if (changed := self._changes(commit)) is None:
            return None
        contents = {name: self._repo.read(commit, path) for name, path in changed.items()}
        overlay = _store_overlay(contents, store) if contents else None
        name = f"git:{self._repo.location}@{commit}"
        return base.model_copy(update={"name": name, "commit": commit, "overlay": overlay})

    def _changes(self, commit: str) -> dict[str, str] | None:
        """The path of each of the wheel's files that the commit changes, or None if it changes more."""
        paths = self._repo.changed_paths(self._commit, commit)
        if any(map(self._is_native, paths)):
            return None
        changed = {name: path for path in paths if (name := self._member(path))}
        return changed if all(self._is_shipped_unchanged(*item) for item in changed.items()) else None

    def _is_native(self, path: str) -> bool:
        return not self._member(path) and not self._is_inert(path)

    def _member(self, path: str) -> str | None:
        """The file's name in the wheel, if it is Python that a build only copies."""
        name = path.removeprefix(self._prefix)
        if not (path.startswith(self._prefix) and name.endswith((".py", ".pyi")) and self._is_packaged(path)):
            return None
        if path in self._sources and name not in self._members:  # left out of the wheel: a build script?
            return None
        if name.removesuffix(".py") in self._compiled:  # by Cython or mypyc
            return None
        if any(fnmatchcase(name, pattern) for pattern in _GENERATORS) or self._is_run_by_build(path):
            return None
        return name

    def _is_run_by_build(self, path: str) -> bool:
        """A file that the build's own files name may generate code. With no binary, none can be stale."""
        named = (path, path.removeprefix(self._prefix).removesuffix(".py").replace("/", ".") + " import")
        return bool(self._compiled) and any(text.encode() in self._build_text for text in named)

    def _is_packaged(self, path: str) -> bool:
        top = PurePosixPath(path.removeprefix(self._prefix)).parts[0]
        return path.startswith(self._prefix) and top.removesuffix(".py") in self._modules

    def _is_inert(self, path: str) -> bool:
        if self._is_packaged(path):
            return path.endswith((".md", ".rst")) and path.removeprefix(self._prefix) not in self._members
        return any(fnmatchcase(path, pattern) for pattern in _INERT)

    def _is_shipped_unchanged(self, name: str, path: str) -> bool:
        """A file that the build rewrote on its way into the wheel cannot be replaced by its source."""
        if name in self._members and name not in self._unchanged:
            source = self._repo.read(self._commit, path)
            self._unchanged[name] = source is not None and zlib.crc32(source) == self._members[name]
        return self._unchanged.get(name, True)


def apply_overlay(overlay: Overlay, store: Store, site_packages: Path) -> None:
    """Change a hard-linked copy of an environment, leaving the files that it shares as they were."""
    with zipfile.ZipFile(io.BytesIO(store.read(overlay.key))) as archive:
        for name in (*overlay.deleted, *archive.namelist()):
            path = site_packages / name
            path.unlink(missing_ok=True)
            for bytecode in path.parent.glob(f"__pycache__/{path.stem}.*.pyc"):
                bytecode.unlink()
        archive.extractall(site_packages)


def _store_overlay(contents: dict[str, bytes | None], store: Store) -> Overlay:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in contents.items():
            if content is not None:
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)  # undated, so one hash
    key = f"overlays/{hashlib.sha256(packed.getvalue()).hexdigest()}.zip"
    store.create(key, packed.getvalue())
    return Overlay(key=key, deleted=tuple(name for name, content in contents.items() if content is None))
