"""Suite files: found, checked and described without being run."""

import ast
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from torchhound.errors import TorchhoundError
from torchhound.ids import digest
from torchhound.judge.metrics import Limit
from torchhound.measure.results import Case

_BUILTIN = {path.stem: path for path in Path(__file__).with_name("builtin").glob("[a-z]*.py")}


def find_suite(suite: str) -> Path:
    """The file of a built-in suite's name or of a path, which must be valid Python."""
    path = _BUILTIN.get(suite) or Path(suite).expanduser().absolute()
    _parse(path)
    return path


def suite_reference(suite: str) -> str:
    """How to name the suite to a process that runs in another folder."""
    path = find_suite(suite)
    return suite if suite in _BUILTIN else str(path)


def cases_from(suite: Path, described: Iterable[Mapping[str, Any]]) -> list[Case]:
    """Cases from the names and options that a worker found."""
    statements = _parse(suite).body
    return [
        replace(_case(each), definition=_definition(statements, f"bench_{each['name']}"))
        for each in described
    ]


def _parse(path: Path) -> ast.Module:
    if not path.is_file():
        raise TorchhoundError(
            f"There is no suite file {path}. The built-in suites are: {', '.join(_BUILTIN)}."
        )
    try:
        tree = ast.parse(path.read_bytes(), path)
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
    try:
        case = TypeAdapter(Case).validate_python(options)
        for metric in {*case.floor, *case.tolerance}:
            Limit(case.name, metric, case.floor.get(metric), case.tolerance.get(metric))
        if any(number is not None and not number > 0 for number in (case.items, case.timeout)):
            raise ValueError("items and timeout must be over 0")
    except ValueError as error:
        first = error.errors()[0] if isinstance(error, ValidationError) else None
        cause = f"{first['loc'][0]}: {first['msg']}" if first else error
        raise TorchhoundError(f"bench_{described['name']} has a bad option. {cause}") from error
    return case


def _definition(statements: list[ast.stmt], function: str) -> str:
    """A digest of the function and of all that it reaches in its file, without comments."""
    wanted = {function}
    reached: list[ast.stmt] = []
    while more := [each for each in statements if each not in reached and _defines(each) & wanted]:
        reached += more
        wanted |= {node.id for each in more for node in ast.walk(each) if isinstance(node, ast.Name)}
    # A case that a loop or a factory made depends on who knows what.
    return digest([ast.unparse(each) for each in statements if each in reached or not reached])


def _defines(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    names = set()
    for node in ast.walk(statement):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            names.add(node.name)
    return names
