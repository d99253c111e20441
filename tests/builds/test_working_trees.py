"""A project's folder, and a bare branch, tag or hash, as builds."""

import os
import zipfile
from pathlib import Path

import pytest

from tests import in_process, projects, toy
from torchhound.base.errors import TorchhoundError
from torchhound.builds.projects import find_project
from torchhound.builds.resolve import resolve, resolve_together
from torchhound.builds.working_trees import WorkingTree
from torchhound.builds.workspace import Workspace

cli = in_process.cli

# The toy's backend, run directly: starting it through uv takes three times as long.
RECIPE = """python -Sc 'import backend, os; backend.build_wheel(os.environ["WHEEL_DIR"])'"""


@pytest.fixture
def project(history, monkeypatch, tmp_path):
    history.commit(projects.buildable())
    monkeypatch.chdir(history.path)
    monkeypatch.setenv("COMPILATIONS", str(tmp_path / "compilations"))
    monkeypatch.setenv("TORCHHOUND_RECIPE__COMMAND", RECIPE)
    return history


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def compilations():
    path = Path(os.environ["COMPILATIONS"])
    return len(path.read_text().split()) if path.exists() else 0


def together(*builds):
    return resolve_together(builds, Workspace(), "cpu", None, ())[0]


def files_of(build):
    """What the build installs of the package."""
    workspace = Workspace()
    archives = [workspace.wheels.path(build.wheel)]
    archives += [Path(workspace.store.location, build.overlay.key)] if build.overlay else []
    files = {}
    for path in archives:
        with zipfile.ZipFile(path) as archive:
            files |= {name: archive.read(name).decode() for name in archive.namelist() if "toy/" in name}
    return {
        name: text for name, text in files.items() if not (build.overlay and name in build.overlay.deleted)
    }


def copy_of(folder, workspace, target):
    """The checkout that a build of the folder would run in."""
    tree = WorkingTree(find_project(Path(folder), has_recipe=True), workspace.cache)
    tree.checkout(tree.snapshot(), target)
    return target


def state_of(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in paths}


def test_every_kind_of_edit_counts_and_the_checkout_is_untouched(project, workspace, tmp_path):
    names = ("staged", "unstaged", "both", "deleted", "removed", "assumed", "skipped", "becomes_folder")
    project.commit({**dict.fromkeys(names, "old"), "folder/a": "old", ".gitignore": "ignored*\n"})
    project.git("update-index", "--assume-unchanged", "assumed")
    project.git("update-index", "--skip-worktree", "skipped")
    write({"staged": "new", "both": "staged", "ignored but added": "new"})
    project.git("add", "--force", "staged", "both", "ignored but added")
    project.git("rm", "--quiet", "removed", "folder/a")
    for name in ("deleted", "becomes_folder"):
        Path(name).unlink()
    new = (
        "unstaged",
        "both",
        "assumed",
        "skipped",
        "becomes_folder/a",
        "folder",
        'odd "\n\udcff é',
        "run.sh",
    )
    left_out = (
        "ignored",
        "toy/__pycache__/a.pyc",
        "toy.egg-info/a",
        "build/lib/a",
        "env/pyvenv.cfg",
        "env/a",
    )
    write(dict.fromkeys((*new, *left_out), "new"))
    Path("run.sh").chmod(0o755)
    before = state_of(project.path)

    copy = copy_of(".", workspace, tmp_path / "copy")

    assert state_of(project.path) == before
    assert {name: (copy / name).read_text() for name in new} == dict.fromkeys(new, "new")
    assert (copy / "staged").read_text() == (copy / "ignored but added").read_text() == "new"
    assert not [name for name in ("deleted", "removed", *left_out) if (copy / name).exists()]
    assert os.access(copy / "run.sh", os.X_OK)


def test_links_lead_to_the_same_content(project, workspace, tmp_path):
    write({"../shared/code.py": "old", "../data/big.bin": "data"})
    for name, target in {
        "inside": "toy",
        "shared": "../shared",
        "data": "../data",
        "lost": "nowhere",
    }.items():
        Path(name).symlink_to(target)
    project.commit()
    write({"../shared/code.py": "new"})
    copy = copy_of(".", workspace, tmp_path / "deeper/copy")
    write({"../shared/code.py": "newer"})
    assert ((copy / "inside").readlink(), (copy / "lost").readlink()) == (Path("toy"), Path("nowhere"))
    assert ((copy / "shared/code.py").read_text(), (copy / "data").readlink()) == ("new", tmp_path / "data")


@pytest.mark.full
def test_a_submodule_comes_from_the_checkout_with_its_edits(project, workspace, tmp_path):
    inner = toy.History(project.path / "inner")
    project.commit({".gitmodules": '[submodule "inner"]\npath = inner\nurl = ../nowhere\n'})
    inner.commit({"unpushed": "new"})
    write({"inner/untracked": "new"})
    before = state_of(project.path)
    copy = copy_of(".", workspace, tmp_path / "copy")
    assert sorted(path.name for path in copy.glob("inner/[a-z]*")) == ["toy", "unpushed", "untracked"]
    assert resolve("main", workspace).commit == project.commits[-1]
    assert state_of(project.path) == before


def test_a_build_sees_the_tags_and_that_the_tree_is_dirty(project, workspace, tmp_path):
    project.git("tag", "v2.0")
    head = project.commit()
    write({"toy/new.py": ""})
    copy = copy_of(".", workspace, tmp_path / "copy")
    described = project.git("-C", copy, "describe", "--tags", "--dirty", "--abbrev=40")
    assert described == f"v2.0-1-g{head}-dirty"
    assert "toy/new.py" in project.git("-C", copy, "ls-files")  # setuptools-scm packs what git tracks


def test_only_a_change_to_native_code_is_compiled(project):
    generate = "pathlib.Path('toy/kernel.so').write_text(pathlib.Path('native/kernel.f').read_text())"
    scripts = {"generate.py": f"{generate}  \nimport table", "table.py": "", "bench.py": "import toy.old"}
    project.commit({"native/kernel.f": "1", "toy/old.py": "", **scripts})
    write({"toy/__init__.py": "A", "toy/new.py": "", "notes.txt": "", "bench.py": "import toy.old, os"})
    Path("toy/old.py").unlink()
    edited, main = together(".", "main")
    assert files_of(edited) == {"toy/__init__.py": "A", "toy/new.py": "", "toy/kernel.so": "1"}
    assert (edited.name, edited.commit, edited.detail) == (
        str(project.path),
        None,
        f"5 files changed since {project.commits[-1][:12]}",
    )
    assert (main.name, main.detail, compilations()) == (
        f"git:{project.path}@{project.commits[-1]}",
        "main",
        1,
    )

    write({"native/kernel.f": "2"})
    assert (files_of(together("main", ".")[1])["toy/kernel.so"], compilations()) == ("2", 2)
    write({"toy/__init__.py": "B"})
    assert files_of(*together(".")) == {"toy/__init__.py": "B", "toy/new.py": "", "toy/kernel.so": "2"}
    project.commit()
    assert (together(".")[0].commit, compilations()) == (project.commits[-1], 2)
    write({"table.py": "# the build imports this"})
    assert (together(".")[0].overlay, compilations()) == (None, 3)
    assert len(list(Path(Workspace().store.location).glob("wheels/*"))) == 1


@pytest.mark.full
def test_a_version_from_tags_is_not_carried_over_to_another_commit(project):
    settings = projects.buildable()["pyproject.toml"].replace('version = "1.0"', 'dynamic = ["version"]')
    project.commit({"pyproject.toml": settings})
    project.commit()
    assert [build.overlay for build in together("HEAD~1", "HEAD")] == [None, None]


@pytest.mark.full
def test_a_project_may_lie_below_the_top_and_be_named_from_inside(history, monkeypatch, tmp_path):
    files = {**projects.buildable(), "toy/__init__.py": "A", "toy/setup.py": ""}
    history.commit({f"python/{name}": text for name, text in files.items()})
    monkeypatch.setenv("TORCHHOUND_RECIPE__COMMAND", RECIPE)
    write({"repo/python/toy/__init__.py": "B"})
    for folder, written in (("repo/python/toy", "."), ("repo", "python"), (".", "repo/python")):
        monkeypatch.chdir(tmp_path / folder)
        main, edited = together("main", written)
        assert [files_of(each)["toy/__init__.py"] for each in (main, edited)] == ["A", "B"]
        assert (edited.name, edited.wheel) == (str(history.path / "python"), main.wheel)
    assert together(main.name)[0].id == main.id
    with pytest.raises(TorchhoundError, match="has no folder python/"):
        together("main~1", "repo/python")


@pytest.mark.full
def test_a_linked_worktree_and_a_shallow_clone_have_their_own_head(project, monkeypatch, tmp_path):
    project.commit()
    project.git("worktree", "add", "--quiet", "--detach", tmp_path / "linked", "HEAD~1")
    project.git("clone", "--quiet", "--depth=1", project.path.as_uri(), tmp_path / "shallow")
    for folder, revision, commit in (("linked", "HEAD", -2), ("shallow", "origin/main", -1)):
        monkeypatch.chdir(tmp_path / folder)
        write({"toy/__init__.py": folder, "native/new.f": ""})
        control, edited = together(revision, ".")
        assert (control.commit, files_of(edited)["toy/__init__.py"]) == (project.commits[commit], folder)


@pytest.mark.parametrize("has_git", [False, True])
@pytest.mark.full
def test_a_project_needs_no_commit(history, tmp_path, monkeypatch, has_git):
    monkeypatch.chdir(history.path)
    files = {**projects.buildable(), "toy/__init__.py": "A", "toy/no.py": "", ".gitignore": "no.py"}
    write({f"copy/{name}": text for name, text in files.items()})
    if has_git:
        history.git("init", "--quiet", "copy")
    monkeypatch.chdir("copy")
    before = state_of(history.path)
    (build,) = together(".")
    assert (files_of(build), build.commit) == ({"toy/__init__.py": "A"}, None)
    assert state_of(history.path) == before
    with pytest.raises(TorchhoundError, match="has no commit yet" if has_git else "needs a project's git"):
        together("main", ".")


@pytest.mark.full
def test_a_folder_hides_no_branch_unless_it_is_a_project(project):
    project.git("branch", "toy")
    project.git("branch", "other")
    write({"other/setup.py": ""})
    assert together("toy")[0].commit == together("other^0")[0].commit == project.commits[-1]
    with pytest.raises(TorchhoundError, match=r"Write \./other for the folder, or other\^0 for the commit"):
        together("other")


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("mian", "has no such branch, tag or commit"),
        ("^HEAD", "has no such branch, tag or commit"),
        ("theirs", "Did you mean origin/theirs?"),
        ("./missing", "missing does not exist"),
        ("./backend.py", "is a file"),
        ("toy", "holds no Python project"),
        ("git:.@mian", "has no commit mian"),
        ("nightly:yesterday", "not a date"),
        ("toy==9", "Cannot find the build"),
    ],
)
def test_nothing_is_built_if_the_second_build_is_wrong(project, pip, written, message):
    pip(no_index=1)
    project.git("update-ref", "refs/remotes/origin/theirs", "HEAD")
    with pytest.raises(TorchhoundError, match=message):
        together("main", written)
    assert compilations() == 0


def test_naming_the_commit_of_an_edited_tree_gives_a_warning(project, caplog):
    caplog.set_level("WARNING", "torchhound")
    write({"toy/__pycache__/a.pyc": ""})
    together("git:.@HEAD")
    write({"toy/new.py": ""})
    together("HEAD", ".")
    assert not caplog.messages
    together("git:.@HEAD")
    assert caplog.messages[0].endswith("uncommitted changes to 1 file. To measure them, name the folder: .")


def test_a_working_tree_is_laid_over_a_base(project, workspace, tmp_path):
    wheel = toy.make_wheel(tmp_path, commit=project.commits[-1])
    write({"toy/__init__.py": "A"})
    (build,), _ = resolve_together(["."], workspace, "cpu", str(wheel), ())
    assert (files_of(build)["toy/__init__.py"], compilations()) == ("A", 0)
    write({"native/kernel.c": ""})
    with pytest.raises(TorchhoundError, match=r"The working tree .* cannot be laid over"):
        resolve_together(["."], workspace, "cpu", str(wheel), ())


def test_the_command_works_in_a_git_hook_and_leaves_its_own_files_out(project, cli, monkeypatch):
    project.commit({"size.py": "import toy\nprint(toy.SIZE)", "toy/__init__.py": "SIZE = 1"})
    write({"toy/__init__.py": "SIZE = 3", "results/earlier.parquet": ""})
    before = state_of(project.path / ".git")
    monkeypatch.setenv("GIT_DIR", str(project.path / ".git"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(project.path / ".git/index"))
    done = cli("ab", "main", ".", "--command", "python size.py", "--store", "results")
    assert (done.returncode, done.stdout.splitlines()[0]) == (1, "1 signal: 1 regressed")
    assert f"{project.path} (1 file changed since" in done.stdout
    assert state_of(project.path / ".git") == before
    wrong = cli("ab", "main", "toy", "--command", "true")
    assert (wrong.returncode, wrong.stdout) == (2, "")
    assert wrong.stderr.startswith(f"torchhound: The folder {project.path}/toy holds no Python project")


@pytest.mark.full
def test_scripts_at_the_top_count_if_the_package_is_made_from_them(project):
    gather = "for each in pathlib.Path().glob('c*.py'):\n    each.rename(pathlib.Path('toy', each))"
    generate = f"pathlib.Path('toy').mkdir()\n{gather}"
    project.commit({"generate.py": generate, "core.py": "A", "toy/__init__.py": None})
    write({"core.py": "B"})
    assert [files_of(build) for build in together("main", ".")] == [{"toy/core.py": text} for text in "AB"]


@pytest.mark.parametrize("source", ["toy/kernel.f90", "native/mps/kernel.f90"])
@pytest.mark.full
def test_native_code_is_compiled_wherever_it_lies(project, source):
    """Most backends also copy a source that lies inside a package into the wheel."""
    generate = "pathlib.Path('toy/kernel.so').write_text(next(pathlib.Path().rglob('*.f90')).read_text())"
    project.commit({"generate.py": generate, source: "1"})
    write({source: "2"})
    assert [files_of(build)["toy/kernel.so"] for build in together("main", ".")] == ["1", "2"]
