"""Finds and checks a suite file without running it, and validates its cases' options."""

import ast
import gc
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from torchhound.base.errors import InputError
from torchhound.base.files import read_bytes, reading
from torchhound.records.metrics import Limit
from torchhound.records.results import ALL_THREADS, Case
from torchhound.suites.adapted.definitions import adapted_definitions
from torchhound.suites.adapted.finding import Found, find_adapted
from torchhound.suites.definitions import definitions, top_level
from torchhound.suites.torchbench import ADAPTER, is_checkout

_BUILTIN = {path.stem: path for path in Path(__file__).with_name("builtin").glob("[a-z]*.py")}
MOST_SUITE_BYTES = 4 << 20
_CASE = TypeAdapter(Case)


@contextmanager
def _without_gc() -> Iterator[None]:
    """Turn off garbage collection, which frees nothing in a syntax tree and doubles the time to build one."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def find_suite(suite: str) -> Path:
    """The file of a built-in suite's name or of a path, which must be valid Python."""
    path = _BUILTIN.get(suite) or Path(suite).expanduser().absolute()
    if is_checkout(path):
        return ADAPTER
    _read(path)
    return path


def adapted_suite(suite: str) -> Found | None:
    """The suite, if it is one of asv's or pytest's."""
    return None if suite in _BUILTIN else find_adapted(Path(suite).expanduser().absolute())


def suite_reference(suite: str) -> str:
    """How to name the suite to a process that runs in another folder."""
    if not adapted_suite(suite):
        find_suite(suite)
    return suite if suite in _BUILTIN else str(Path(suite).expanduser().absolute())


@_without_gc()
def cases_from(suite: Path, described: Iterable[Mapping[str, Any]]) -> list[Case]:
    """Cases from the names and options that a worker found."""
    described = list(described)
    adapted = adapted_definitions(
        suite.parent, {each["name"]: each["code"] for each in described if "code" in each}
    )
    cases = [case_from({"definition": adapted.get(each["name"], ""), **each}) for each in described]
    functions = [f"bench_{case.name}" for case in cases if not case.definition]
    found = definitions(list(top_level(ast.parse(_read(suite), suite))), functions)
    return [replace(case, definition=case.definition or found[f"bench_{case.name}"]) for case in cases]


def _read(path: Path) -> bytes:
    """Read the source, and check that it is valid Python."""
    if path.is_dir():
        raise InputError(
            f"The folder {path} holds no benchmarks: it has no asv.conf.json, no time_ or peakmem_ function, "
            "and no test with the `benchmark` fixture or mark, and it is no TorchBench checkout."
        )
    if not path.is_file():
        raise InputError(f"There is no suite file {path}. The built-in suites are: {', '.join(_BUILTIN)}.")
    try:
        with reading(path):
            source = read_bytes(path, MOST_SUITE_BYTES)
            _check_syntax(source, path)
            return source
    except (SyntaxError, ValueError) as error:
        line = f", line {error.lineno}" if isinstance(error, SyntaxError) and error.lineno else ""
        raise InputError(f"The suite {path} has a syntax error{line}: {error.args[0]}") from error


@lru_cache(maxsize=1)  # one command asks for the same suite several times
@_without_gc()
def _check_syntax(source: bytes, path: Path) -> None:
    """Some errors are found only by compiling. Python 3.11 takes quadratic time over a whole large file."""
    statements = ast.parse(source, path).body
    for start in range(0, len(statements), 100):
        compile(ast.Module(statements[start : start + 100], []), path, "exec", dont_inherit=True)


def case_from(described: Mapping[str, Any]) -> Case:
    """A case with validated options. Its `definition` is empty unless the suite set one."""
    options = dict(described)
    for limit in ("floor", "tolerance"):
        if isinstance(options.get(limit), int | float):  # a bare number applies to the time metrics
            options[limit] = dict.fromkeys(("latency", "throughput"), options[limit])
    if isinstance(options.get("tags"), str):
        options["tags"] = [options["tags"]]
    if options.get("threads") == "all":
        options["threads"] = ALL_THREADS
    try:
        case = _CASE.validate_python(options)
        Limit(least_ratio=case.least_ratio, greatest_seconds=case.greatest_seconds)
        for metric in {*case.floor, *case.tolerance}:
            Limit(case.name, metric, case.floor.get(metric), case.tolerance.get(metric))
        numbers = case.items, case.timeout, case.cores, case.threads
        if any(number is not None and not number > 0 for number in numbers):
            raise ValueError("items, timeout, cores and threads must be over 0")
    except ValueError as error:
        first = error.errors()[0] if isinstance(error, ValidationError) else None
        cause = f"{first['loc'][0]}: {first['msg']}" if first else error
        raise InputError(f"bench_{described['name']} has a bad option. {cause}") from error
    return case
