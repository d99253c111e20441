import random
import subprocess
import sys
from pathlib import Path

import pytest

from tests import toy
from torchhound.base.errors import TorchhoundError
from torchhound.builds.resolve import resolve
from torchhound.records.build import Build

SOURCES = {
    "toy/old.py": "OLD = 1\n",
    "toy/table.json": "{}\n",
    "toy/fast.py": "",
    "toy/codegen.py": "",
    "toy/stamped.py": "BUILT = None\n",
    "toy/unshipped.py": "",
    "scripts/generate.sh": "",
    ".ci/pins/lift.txt": "",
    "setup.py": "run('toy/codegen.py', 'scripts/generate.sh', f'.ci/pins/{name}.txt')  # See scripts\n",
}


@pytest.fixture
def lay(history, workspace, tmp_path):
    """Lay a new commit over a wheel that has a binary, and one file that its build rewrote."""
    commit = history.commit(SOURCES)
    copied = {name: SOURCES[name] for name in list(SOURCES)[:4]}
    files = copied | {"toy/fast.cpython-311.so": "", "toy/stamped.py": "BUILT = 1\n"}
    base = resolve(str(toy.make_wheel(tmp_path, commit=commit, files=files)), workspace)
    return lambda changes: (
        base,
        resolve(f"git:{history.path}@{history.commit(changes)}", workspace, base=base),
    )


@pytest.mark.parametrize(
    "path", [*list(SOURCES)[2:], "toy/kernel.c", "cmake/flags.cmake", ".ci/docker/ci_commit_pins/triton.txt"]
)
def test_no_overlay_is_made_if_a_binary_may_be_stale(lay, path):
    with pytest.raises(TorchhoundError, match="cannot be laid over"):
        lay({path: "# changed\n"})


def test_what_plays_no_part_in_a_build_needs_no_overlay(lay):
    paths = (
        "docs/guide.md",
        "tests/test_toy.py",
        "README.md",
        "toy/_C/__init__.pyi.in",
        "tools/testing/run.py",
    )
    base, build = lay(dict.fromkeys((*paths, "scripts/release.sh", ".ci/lint.sh", "toy/NOTES.md"), ""))
    assert build.id == base.id


def test_an_overlay_leaves_its_base_alone(lay, workspace):
    base, build = lay({"toy/old.py": None, "toy/table.json": "[]", "toy/__init__.py": "LAID = 1\n"})
    script = (
        "import toy; from importlib.util import find_spec as has;"
        "print(hasattr(toy, 'LAID'), bool(has('toy.old')), open(toy.__path__[0] + '/table.json').read())"
    )

    def seen(each):
        with workspace.environments.open(each) as environment:
            return subprocess.check_output([environment.python, "-c", script], text=True).split()

    assert seen(base) == ["False", "True", "{}"]
    assert seen(build) == ["True", "False", "[]"]
    assert seen(base) == ["False", "True", "{}"]


def test_a_commit_is_reverted_on_a_later_wheel(history, workspace, tmp_path):
    history.commit({"toy/old.py": "A = 1\n\n\nB = 1\n", "toy/gone.py": "\n"})
    first = history.commit({"toy/old.py": "A = 2\n\n\nB = 1\n", "toy/gone.py": None, "toy/new.py": "\n"})
    second = history.commit({"toy/old.py": "A = 2\n\n\nB = 2\n"})
    last = history.commit({"toy/old.py": "A = 2\n\n\nB = 3\n"})
    base = resolve(str(toy.make_wheel(tmp_path, commit=last, files=history.files(last))), workspace)

    with workspace.environments.open(resolve(f"revert:repo@{first}", workspace, base=base)) as environment:
        files = installed(environment)
    assert (files["toy/old.py"], "toy/gone.py" in files, "toy/new.py" in files) == (
        b"A = 1\n\n\nB = 3\n",
        True,
        False,
    )
    with pytest.raises(TorchhoundError, match="conflicts"):
        resolve(f"revert:repo@{second}", workspace, base=base)


PACKAGING = (
    "[tool.setuptools.packages.find]\nwhere = ['{where}']\nnamespaces = false\nexclude = ['toy.private*']\n"
    "[tool.setuptools.package-data]\n'*' = ['*.json']\n",
    "[tool.setuptools]\npackages = ['toy', 'toy.one']\npackage-dir = {{'' = '{where}'}}\n"
    "[tool.setuptools.package-data]\ntoy = ['a.json']\n",
)
PATHS = [
    f"toy/{folder}{name}"
    for folder in ("", "one/", "two/", "one/deep/", "private/")
    for name in ("__init__.py", "a.py", "b.py", "a.json", "b.json", "a.txt")
]


def installed(environment):
    """Each file of the package with its content, and each folder."""
    (root,) = environment.python.parents[1].glob("lib/*/site-packages")
    paths = (path for path in root.glob("toy/**/*") if "__pycache__" not in path.parts)
    return {str(path.relative_to(root)): path.is_file() and path.read_bytes() for path in paths}


def random_commit(history, root, chance):
    """Change, add, delete or link a file, or delete a folder."""
    present = [name for name in PATHS[1:] if (root / name).exists()]
    action = chance.choice(("change", "change", "add", "add", "delete", "delete folder", "link", "linked"))
    path = root / chance.choice(PATHS[1:] if action in ("add", "link") or not present else present)
    path.parent.mkdir(parents=True, exist_ok=True)
    if action == "linked":
        (history.path / "shared.py").write_text(f"# {chance.random()}\n")
    elif action == "delete folder" and path.parent.name not in ("toy", "one"):
        history.git("rm", "--quiet", "-r", "--ignore-unmatch", path.parent)
    elif action.startswith("delete"):
        path.unlink(missing_ok=True)
    elif action == "link":
        path.unlink(missing_ok=True)
        path.symlink_to("../" * len(path.relative_to(history.path).parts[1:]) + "shared.py")
    else:
        path.write_text(f"# {chance.random()}\n")
        if not path.with_name("__init__.py").exists() and chance.random() < 0.7:
            path.with_name("__init__.py").touch()
    return history.commit({"docs/log.md": action})


# Importing setuptools takes longer than building a small wheel, so one process imports it and forks for each.
BUILDER = """
import os, sys, setuptools.build_meta as backend, setuptools.config.pyprojecttoml
from setuptools.command import bdist_wheel, build, build_py, egg_info, install, install_lib, install_scripts
from setuptools.config import _validate_pyproject
for folder in sys.stdin:
    if os.fork() == 0:
        os.chdir(folder.strip())
        os.dup2(2, 1)
        backend.build_wheel("dist")
        os._exit(0)
    print(os.wait()[1], flush=True)
"""


@pytest.fixture(scope="module")
def build_with_setuptools():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", BUILDER], text=True, **pipes) as builder:

        def build(folder):
            print(folder, file=builder.stdin, flush=True)
            assert builder.stdout.readline() == "0\n"
            return next(folder.glob("dist/*.whl"))

        yield build


@pytest.mark.parametrize("seed", range(4))
def test_an_overlay_installs_what_a_real_build_does(
    history, workspace, tmp_path, build_with_setuptools, seed
):
    chance, where = random.Random(seed), "src" if seed >= 2 else "."
    project = "[project]\nname = 'toy'\nversion = '1'\nscripts = {where = 'toy:main'}\n"
    files = {f"{where}/{name}": "" for name in (*PATHS[1:4], *PATHS[6:10], PATHS[24], "toy/one/b.py")}
    files[f"{where}/toy/__init__.py"] = "def main():\n    print(__file__)\n"
    history.git("rm", "--quiet", "-r", "toy")
    history.commit(
        files | {"shared.py": "", "pyproject.toml": project + PACKAGING[seed % 2].format(where=where)}
    )
    repo = workspace.repo(str(history.path))

    def real_build(commit):
        folder = tmp_path / commit
        repo.checkout(commit, folder)
        return Build(name=commit, wheel=workspace.wheels.add(build_with_setuptools(folder)), commit=commit)

    overlays, exact = workspace.overlays(repo, real_build(history.commits[-1])), 0
    for _ in range(8):
        commit = random_commit(history, history.path / where, chance)
        real = real_build(commit)
        if not overlays.is_exact(commit):
            overlays = workspace.overlays(repo, real)
            continue
        exact += 1
        with (
            workspace.environments.open(overlays.at(commit)) as laid,
            workspace.environments.open(real) as built,
        ):
            assert installed(laid) == installed(built)
            imported = subprocess.check_output(laid.python.with_name("where"), text=True)
            assert Path(imported.strip()).is_relative_to(laid.python.parents[1])
    assert exact >= 2
