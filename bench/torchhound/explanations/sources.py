"""Names the functions of a profile so that they match between builds, and finds those whose lines differ."""

import ast
import difflib
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from torchhound.measure import worker
from torchhound.records.explanation import Place

_COMPREHENSIONS = ("<genexpr>", "<listcomp>", "<setcomp>", "<dictcomp>")
_WORKER = Path(worker.__file__).resolve().parent
# Inductor names its modules and graphs after a hash of their code, and FX numbers its own.
_GENERATED_FILE = re.compile(r"(.*/)?c[a-z2-7]{51}\.py|<eval_with_key>.*")
_NUMBERED = re.compile(
    r"(?<=Torch-Compiled Region): .*|(?<=## Call CompiledFxGraph) .*|(?<=^triton_)(\w+)_\d+$"
)
_LINE_NUMBER = re.compile(
    r"(?<=_at_)\d+$"
)  # in the functions that Dynamo makes to resume after a graph break


class Function(NamedTuple):
    """The same in both builds. An operator has no file."""

    file: str
    name: str


@dataclass(frozen=True)
class _Definition:
    name: str
    """With the classes and functions around it."""
    first: int
    """The line of its first decorator, if it has one."""
    line: int
    last: int


class _File:
    def __init__(self, text: bytes) -> None:
        self._lines = text.splitlines()
        with warnings.catch_warnings(action="ignore"):
            self._definitions = list(_definitions(ast.parse(text), ""))

    def name_at(self, line: int, name: str) -> str:
        """The full name of the function that a profile gives this line and name."""
        around = [each for each in self._definitions if each.first <= line <= each.last]
        if name in _COMPREHENSIONS:
            return around[-1].name if around else "<module>"
        named = [each.name for each in around if each.name.rpartition(".")[2] == name]
        return named[-1] if named else name

    def lines_of(self, name: str) -> dict[int, bytes]:
        """By number, without the functions that it defines. Overloads and a property's parts share a name."""
        own = [each for each in self._definitions if each.name == name]
        spans = [(each.first, each.last) for each in own] if name != "<module>" else [(1, len(self._lines))]
        prefix = f"{name}." if own else ""
        inner = [each for each in self._definitions if each.name.startswith(prefix)]
        numbers = _numbers(spans) - _numbers(
            (each.first, each.last) for each in inner if not each.name.endswith("<lambda>")
        )
        return {number: self._lines[number - 1].strip() for number in sorted(numbers)}

    def line_of(self, name: str, near: int | None) -> int | None:
        own = [each for each in self._definitions if each.name == name]
        inside = [each for each in own if near and each.first <= near <= each.last]
        return (inside or own)[-1].line if own else near


class Sources:
    """The Python files of one build."""

    def __init__(self) -> None:
        self._roots: list[Path] = []
        self._names: dict[str, str | None] = {}
        self._files: dict[str, _File | None] = {}
        self._functions: dict[tuple[str, int, str], Function | None] = {}
        self.lines: dict[Function, int] = {}
        """A line of each function that has run."""

    def add_import_paths(self, paths: Iterable[str]) -> None:
        """Call this while the process's folder exists, since the paths may lead through a link in it."""
        roots = dict.fromkeys([*self._roots, *(Path(path).resolve() for path in paths)])
        self._roots = list(roots)

    def function(self, file: str, line: int, name: str) -> Function | None:
        """None for a frame whose time belongs to its caller."""
        if (frame := (file, line, name)) not in self._functions:
            self._functions[frame] = function = self._function(*frame)
            if function and name not in _COMPREHENSIONS:
                self.lines.setdefault(function, line)
        return self._functions[frame]

    def file(self, name: str) -> _File | None:
        """None if it does not exist, or is written in a newer Python than ours."""
        if name not in self._files:
            path = self._find(name)
            self._files[name] = _parsed(path.read_bytes()) if path else None
        return self._files[name]

    def lacks(self, name: str) -> bool:
        return self._find(name) is None

    def _function(self, file: str, line: int, name: str) -> Function | None:
        if not file:
            return Function("", _NUMBERED.sub(lambda found: found[1] or "", name))
        if file not in self._names:
            self._names[file] = self._import_name(file)
        if (short := self._names[file]) is None:
            return None
        if source := self.file(short):
            return Function(short, _LINE_NUMBER.sub("", source.name_at(line, name)))
        return None if name in _COMPREHENSIONS else Function(short, name)

    def _import_name(self, file: str) -> str | None:
        """The path below the folder that it is imported from. torch's profiler has already cut some."""
        if _GENERATED_FILE.fullmatch(file):
            return "<generated>"
        path = (self._find(file) or Path(file)).resolve()
        if path.parent == _WORKER or (self.lacks(file) and f"/{file}".rpartition("/")[0].endswith("/worker")):
            return None
        if file.startswith("<") or (self.lacks(file) and not Path(file).is_absolute()):
            return file
        roots = [root for root in self._roots if path.is_relative_to(root)]
        root = max(roots, key=lambda each: len(each.parts), default=None)
        if root is None:  # an editable install, or a file that was loaded by its path
            root = next(each for each in path.parents if not (each / "__init__.py").exists())
            self._roots.append(root)
        return str(path.relative_to(root))

    def _find(self, name: str) -> Path | None:
        paths = [Path(name)] if Path(name).is_absolute() else (root / name for root in self._roots)
        return None if name.startswith("<") else next((path for path in paths if path.is_file()), None)


def place_of(function: Function, builds: Sequence[Sources]) -> Place:
    """Where the function is, and what the difference between the two builds does to its lines."""
    if not function.file:
        return Place(name=function.name, kind="operator")
    files = [build.file(function.file) for build in builds]
    old, new = (file.lines_of(function.name) if file else {} for file in files)
    newest = 1 if new or function in builds[1].lines else 0
    line, file = builds[newest].lines.get(function), files[newest]
    place = Place(
        name=function.name, file=function.file, line=file.line_of(function.name, line) if file else line
    )
    is_known = all(file or build.lacks(function.file) for file, build in zip(files, builds, strict=True))
    if not is_known or list(old.values()) == list(new.values()):
        return place
    if not (old and new):
        return place.model_copy(update={"edit": "new" if new else "removed"})
    return place.model_copy(update={"edit": "edited", "edited_line": _first_difference(old, new)})


def _first_difference(old: Mapping[int, bytes], new: Mapping[int, bytes]) -> int:
    steps = difflib.SequenceMatcher(None, list(old.values()), list(new.values()), False).get_opcodes()
    first = next(start for step, _, _, start, _ in steps if step != "equal")
    return list(new)[min(first, len(new) - 1)]


@lru_cache(maxsize=1024)
def _parsed(text: bytes) -> _File | None:
    """Most files are the same in both builds, and are parsed once."""
    try:
        return _File(text)
    except (SyntaxError, ValueError, RecursionError):
        return None


def _definitions(node: ast.AST, prefix: str) -> Iterator[_Definition]:
    """An outer function comes before those inside it."""
    for child in ast.iter_child_nodes(node):
        inner = prefix
        if isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            name = prefix + getattr(child, "name", "<lambda>")
            first = min(each.lineno for each in (child, *getattr(child, "decorator_list", ())))
            yield _Definition(name, first, child.lineno, child.end_lineno or child.lineno)
            inner = f"{name}."
        elif isinstance(child, ast.ClassDef):
            inner = f"{prefix}{child.name}."
        yield from _definitions(child, inner)


def _numbers(spans: Iterable[tuple[int, int]]) -> set[int]:
    return {number for first, last in spans for number in range(first, last + 1)}
