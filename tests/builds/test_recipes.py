import subprocess

import pytest

from tests import projects, toy
from torchhound.base.errors import TorchhoundError
from torchhound.builds.failures import BuildFailedError
from torchhound.builds.recipes import package_of
from torchhound.builds.workspace import Workspace
from torchhound.settings.model import Recipe, Settings


@pytest.fixture
def compilations(tmp_path, monkeypatch):
    monkeypatch.setenv("COMPILATIONS", str(tmp_path / "compilations"))
    return lambda: (tmp_path / "compilations").read_text().split()


def build(history, commit, requirements=(), home="home", **recipe):
    settings = Settings(store="store", recipe=Recipe(**recipe))
    workspace = Workspace(settings.model_copy(update={"home": history.path.parent / home}))
    return workspace, workspace.compiler.build(workspace.repo(str(history.path)), commit, requirements)


def test_a_wheel_is_compiled_once_for_a_commit_and_a_recipe(history, compilations):
    commit = history.commit(projects.buildable() | {".python-version": "2.7\n"})
    _, first = build(history, commit)
    _, elsewhere = build(history, commit, home="another machine")
    assert (elsewhere, compilations()) == (first, ["toy"])
    build(history, commit, variables={"DEBUG": "1"})
    assert compilations() == ["toy", "toy"]


@pytest.mark.parametrize(
    ("command", "cause"), [("echo out of luck; false", "out of luck"), ("true", "0 wheels")]
)
def test_a_failure_names_its_cause_and_its_log(history, tmp_path, command, cause):
    with pytest.raises(BuildFailedError, match=cause) as failure:
        build(history, history.commits[0], command=command)
    (log,) = (tmp_path / "store").glob("compiled/*/*.log")
    assert str(log) in str(failure.value)


@pytest.mark.parametrize(
    "says",
    [
        "echo 'No space left on device'",
        "echo 'fatal: unable to access: The requested URL returned error: 503'",
        "printf 'FAILED: a.o\\nc++ a.cpp\\nc++: fatal error: Killed signal terminated program'; seq 5000",
    ],
    ids=["full disk", "outage", "out of memory"],
)
def test_a_machine_failure_is_not_blamed_on_the_commit(history, says):
    with pytest.raises(TorchhoundError, match="cannot be built now") as failure:
        build(history, history.commits[0], command=f"{says}; false")
    assert not isinstance(failure.value, BuildFailedError)


def test_the_error_quotes_the_build_backend(history):
    commit = history.commit(projects.buildable() | {"generate.py": "raise SystemExit('no Cython here')"})
    with pytest.raises(BuildFailedError, match="no Cython here"):
        build(history, commit)


def test_a_library_is_built_as_of_the_commits_time_and_against_its_wheel(history, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2020-01-01T00:00:00Z")
    library = toy.History(tmp_path / "library")
    stamp = "import toy; pathlib.Path('sidekick/seen.py').write_text(f'MARK = {toy.MARK}')"
    library.commit(projects.buildable("sidekick") | {"toy/__init__.py": None, "generate.py": stamp})
    for day in (2, 4):
        monkeypatch.setenv("GIT_COMMITTER_DATE", f"2020-01-0{day}T00:00:00Z")
        library.commit({"sidekick/__init__.py": f"from .seen import MARK\nDAY = {day}\n"})
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2020-01-03T00:00:00Z")
    commit = history.commit(projects.buildable() | {"toy/__init__.py": "MARK = 7\n"})
    libraries = {"sidekick": str(library.path)}

    assert build(history, commit, libraries=libraries)[1].libraries == ()
    workspace, built = build(history, commit, ["Sidekick==9"], libraries=libraries)

    with workspace.environments.open(built, ["Sidekick==9"]) as environment:
        script = "import sidekick; print(sidekick.DAY, sidekick.MARK)"
        assert subprocess.check_output([environment.python, "-c", script], text=True) == "2 7\n"


@pytest.mark.parametrize(
    ("requirement", "name"),
    [("Torch_Vision[x]>=1", "torch-vision"), ("a @ file:///b", "a"), ("/a/b.whl", ""), ("https://a/b", "")],
)
def test_package_of(requirement, name):
    assert package_of(requirement) == name
