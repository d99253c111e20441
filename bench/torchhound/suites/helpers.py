"""The Python files beside a suite that it imports, found without running it."""

import ast
import sys
import tomllib
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from torchhound.suites.imports import files_of, imports_in, parse

MOST_HELPER_BYTES = 1 << 20


def read_helpers(suite: Path, package: str = "") -> dict[Path, bytes | None]:
    """Each file with its content, nearest imports first. The content is None if it is past the size limit.

    A checkout of `package` beside the suite is left out, because cases import that from the build.
    """
    root, room = suite.parent, MOST_HELPER_BYTES
    under_test = (name.lower().replace("-", "_") for name in (package, _project_in(root)))
    provided = {*sys.stdlib_module_names, "torch", *under_test}
    found: dict[Path, bytes | None] = {}
    pending, folders = deque([suite]), [root]
    while pending:
        file = pending.popleft()
        nodes = list(ast.walk(parse(file)))
        folders += [root / name for node in nodes for name in _added_to_path(node) if ".." not in name]
        for level, module in dict.fromkeys(each for node in nodes for each in _imports(node)):
            if not level and module.partition(".")[0] in provided:
                continue
            starts = file.parents[level - 1 : level] if level else dict.fromkeys(folders)
            for helper in (each for start in starts for each in files_of(start, module)):
                if helper in found or helper == suite or not helper.is_relative_to(root):
                    continue
                found[helper] = content = _read(helper, room)
                if content is not None:
                    room -= len(content)
                    pending.append(helper)
    return found


def _read(file: Path, most: int) -> bytes | None:
    with suppress(OSError):  # the case that imports it will report the error
        return file.read_bytes() if file.stat().st_size <= most else None
    return None


def _imports(node: ast.AST) -> Iterator[tuple[int, str]]:
    """Like `imports_in`, but also the modules that `import_module` or `preload` names."""
    yield from imports_in(node)
    match node:
        case ast.Call(
            ast.Name("import_module" | "__import__") | ast.Attribute(attr="import_module"), [names, *_]
        ) | ast.Assign([ast.Attribute(attr="preload")], names):
            yield from ((0, name) for name in _strings(names) if all(map(str.isidentifier, name.split("."))))


def _added_to_path(node: ast.AST) -> Iterator[str]:
    """The subfolder that a call such as `sys.path.append(str(HERE / "lib"))` names."""
    match node:
        case ast.Call(ast.Attribute(ast.Attribute(ast.Name("sys"), "path"), "insert" | "append"), [*_, last]):
            yield "/".join(_strings(last)).strip("/")


def _strings(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    for child in ast.iter_child_nodes(node):
        yield from _strings(child)


def _project_in(folder: Path) -> str:
    with suppress(OSError, ValueError, LookupError, TypeError):
        return str(tomllib.loads((folder / "pyproject.toml").read_text(encoding="utf-8"))["project"]["name"])
    return ""
