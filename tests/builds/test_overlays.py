import subprocess

import pytest

from tests import toy
from torchhound.builds.resolve import resolve

SOURCES = {
    "toy/old.py": "OLD = 1\n",
    "toy/fast.py": "",
    "toy/codegen.py": "",
    "toy/stamped.py": "BUILT = None\n",
    "toy/unshipped.py": "",
    "setup.py": "run('toy/codegen.py')\n",
}


@pytest.fixture
def lay(history, workspace, tmp_path):
    """Lay a new commit over a wheel that has a binary, and one file that its build rewrote."""
    commit = history.commit(SOURCES)
    files = {"toy/fast.cpython-311.so": "", "toy/stamped.py": "BUILT = 1\n", "toy/old.py": "OLD = 1\n"}
    wheel = toy.make_wheel(tmp_path, commit=commit, files=files | {"toy/fast.py": "", "toy/codegen.py": ""})
    base = resolve(str(wheel), workspace)
    layout = workspace.layout(workspace.repo(str(history.path)), base)
    return lambda changes: (base, layout.overlay(base, history.commit(changes), workspace.store))


@pytest.mark.parametrize("path", [*list(SOURCES)[1:], "toy/kernel.c", "toy/table.json", "cmake/flags.cmake"])
def test_nothing_is_laid_over_a_binary_that_may_be_stale(lay, path):
    assert lay({path: "# changed\n"})[1] is None


def test_what_plays_no_part_in_a_build_needs_no_overlay(lay):
    base, build = lay({"docs/guide.md": "", "tests/test_toy.py": "", "README.md": ""})
    assert build.id == base.id


def test_an_overlay_adds_changes_and_deletes_and_leaves_its_base_alone(lay, workspace):
    base, build = lay({"toy/old.py": None, "toy/new/__init__.py": "", "toy/__init__.py": "LAID = 1\n"})
    script = (
        "import toy; from importlib.util import find_spec as has;"
        "print(hasattr(toy, 'LAID'), bool(has('toy.new')), bool(has('toy.old')))"
    )

    def seen(each):
        with workspace.environments.open(each) as environment:
            return subprocess.check_output([environment.python, "-c", script], text=True).split()

    assert seen(base) == ["False", "False", "True"]
    assert seen(build) == ["True", "True", "False"]
    assert seen(base) == ["False", "False", "True"]
