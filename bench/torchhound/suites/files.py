"""Suite files: found, checked and described without being run."""

import ast
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from torchhound.errors import TorchhoundError
from torchhound.formats.files import MOST_TYPED_BYTES, read_bytes, reading
from torchhound.ids import digest
from torchhound.judge.metrics import Limit
from torchhound.measure.results import Case
from torchhound.suites.torchbench import ADAPTER, is_checkout

_BUILTIN = {path.stem: path for path in Path(__file__).with_name("builtin").glob("[a-z]*.py")}
# These change how a case is judged or started, and not what it measures.
_INERT_OPTIONS = {
    *("floor", "tolerance", "timeout", "compare_output", "preload", "tags"),
    *("least_ratio", "greatest_seconds"),
}
_EVERY_CASE = "*"
_CASE = TypeAdapter(Case)


def find_suite(suite: str) -> Path:
    """The file of a built-in suite's name or of a path, which must be valid Python."""
    path = _BUILTIN.get(suite) or Path(suite).expanduser().absolute()
    if is_checkout(path):
        return ADAPTER
    _parse(path)
    return path


def suite_reference(suite: str) -> str:
    """How to name the suite to a process that runs in another folder."""
    find_suite(suite)
    return suite if suite in _BUILTIN else str(Path(suite).expanduser().absolute())


def cases_from(suite: Path, described: Iterable[Mapping[str, Any]]) -> list[Case]:
    """Cases from the names and options that a worker found."""
    statements = list(_statements(_parse(suite)))
    return [
        case if case.definition else replace(case, definition=_definition(statements, f"bench_{case.name}"))
        for case in map(_case, described)
    ]


def _parse(path: Path) -> ast.Module:
    if path.is_dir():
        raise TorchhoundError(f"The folder {path} is no TorchBench checkout: it lacks torchbenchmark/models.")
    if not path.is_file():
        raise TorchhoundError(
            f"There is no suite file {path}. The built-in suites are: {', '.join(_BUILTIN)}."
        )
    try:
        with reading(path):
            tree = ast.parse(read_bytes(path, MOST_TYPED_BYTES), path)
            compile(tree, path, "exec", dont_inherit=True)  # some errors are found only here
    except (SyntaxError, ValueError) as error:
        line = f", line {error.lineno}" if isinstance(error, SyntaxError) and error.lineno else ""
        raise TorchhoundError(f"The suite {path} has a syntax error{line}: {error.args[0]}") from error
    return tree


def _case(described: Mapping[str, Any]) -> Case:
    options = dict(described)
    for limit in ("floor", "tolerance"):
        if isinstance(options.get(limit), int | float):  # a bare number is about time
            options[limit] = dict.fromkeys(("latency", "throughput"), options[limit])
    if isinstance(options.get("tags"), str):
        options["tags"] = [options["tags"]]
    try:
        case = _CASE.validate_python(options)
        Limit(least_ratio=case.least_ratio, greatest_seconds=case.greatest_seconds)
        for metric in {*case.floor, *case.tolerance}:
            Limit(case.name, metric, case.floor.get(metric), case.tolerance.get(metric))
        if any(number is not None and not number > 0 for number in (case.items, case.timeout, case.cores)):
            raise ValueError("items, timeout and cores must be over 0")
    except ValueError as error:
        first = error.errors()[0] if isinstance(error, ValidationError) else None
        cause = f"{first['loc'][0]}: {first['msg']}" if first else error
        raise TorchhoundError(f"bench_{described['name']} has a bad option. {cause}") from error
    return case


def _statements(tree: ast.Module) -> Iterator[ast.stmt]:
    """The file's top level, without docstrings, and with each imported name on its own."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node):
            del node.body[0]
    for statement in tree.body:
        match statement:
            case ast.Import(aliases):
                yield from (ast.Import([alias]) for alias in aliases)
            case ast.ImportFrom(module, aliases, level):
                yield from (ast.ImportFrom(module, [alias], level) for alias in aliases)
            case ast.Assign([ast.Attribute(ast.Name(name), option)]) if (
                name.startswith("bench_") and option in _INERT_OPTIONS
            ):
                pass
            case _:
                yield statement


def _definition(statements: list[ast.stmt], function: str) -> str:
    """A digest of the function and of all that it reaches in its file, without comments."""
    if not any(function in _defines(each) for each in statements):  # a loop or a factory made it
        return digest([ast.unparse(each) for each in statements])
    wanted = {function, _EVERY_CASE}
    reached: list[ast.stmt] = []
    while more := [each for each in statements if each not in reached and _defines(each) & wanted]:
        reached += more
        wanted |= {node.id for each in more for node in ast.walk(each) if isinstance(node, ast.Name)}
    return digest([ast.unparse(each) for each in statements if each in reached])


def _defines(statement: ast.stmt) -> set[str]:
    """The names whose values a statement sets or changes."""
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    if isinstance(statement, ast.Expr):  # a bare call is there for its effect
        return {_EVERY_CASE}
    names = set()
    for node in ast.walk(statement):
        if isinstance(node, ast.Name | ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
            names.add(_root(node))
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            names.add(_root(node.value.func))
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            names.add(node.name)
    return names


def _root(node: ast.expr) -> str:
    """`a`, of `a.b[c].d`."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return ast.unparse(node)
