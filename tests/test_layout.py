"""Imports point one way: dags, then plugins, then bench."""

import ast
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
DAGS = {"dags", *(path.stem for path in ROOT.glob("dags/*.py"))}


def imports(path):
    found = set()
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            found.add("." * node.level + (node.module or ""))
    return {name.partition(".")[0] for name in found}


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [
        ("bench", {"torchhound_airflow", "airflow", "torch", "tests", *DAGS}),
        ("plugins", {"torch", "tests", *DAGS}),
    ],
)
def test_imports_point_one_way(folder, forbidden):
    files = [path for path in (ROOT / folder).rglob("*.py") if path.parent.name != "builtin"]
    assert files
    assert {path: wrong for path in files if (wrong := imports(path) & forbidden)} == {}


@pytest.mark.parametrize("name", ["measure/worker.py", "builds/pip_settings.py"])
def test_a_script_that_runs_without_us_needs_only_the_standard_library(name):
    assert imports(ROOT / "bench/torchhound" / name) <= sys.stdlib_module_names


def test_built_in_suites_need_nothing_of_ours():
    for path in ROOT.glob("bench/torchhound/suites/builtin/*.py"):
        assert not imports(path) & {"", "torchhound", "torchhound_airflow", "airflow"}
