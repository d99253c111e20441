import hashlib
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from tests import servers, toy
from torchhound.base.errors import TorchhoundError
from torchhound.builds import cache
from torchhound.builds.requirements import fingerprint, local_path, portable
from torchhound.builds.resolve import resolve
from torchhound.builds.workspace import Workspace
from torchhound.demo.index_server import write_page

MB = 1_000_000
OPEN = """
import logging, sys
from torchhound.builds.resolve import resolve
from torchhound.builds.workspace import Workspace
logging.basicConfig(level="INFO", stream=sys.stdout, format="%(message)s")
workspace = Workspace()
with workspace.environments.open(resolve(sys.argv[1], workspace)) as environment:
    print(environment.packages)
"""
BACKEND = """
import zipfile
from pathlib import Path

def build_wheel(folder, *arguments, **options):
    with zipfile.ZipFile(Path(folder, "helper-1-py3-none-any.whl"), "w") as wheel:
        wheel.write("helper.py")
        wheel.writestr("helper-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: helper\\nVersion: 1\\n")
        wheel.writestr("helper-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr("helper-1.dist-info/RECORD", "")
    Path("build").mkdir(exist_ok=True)
    Path("build/litter").touch()
    return "helper-1-py3-none-any.whl"
"""


def build_of(workspace, version="1.0", **options):
    return resolve(str(toy.make_wheel("wheels", version, **options)), workspace)


def ask(environment, module, attribute):
    command = [environment.python, "-I", "-c", f"import {module}; print({module}.{attribute})"]
    return subprocess.check_output(command, text=True).strip()


def disk_use(folder):
    return sum({(status := path.lstat()).st_ino: status.st_size for path in folder.rglob("*")}.values())


def test_builds_of_one_version_get_their_own_environments_once(workspace):
    first, second = (build_of(workspace, code=f"VALUE = {value}") for value in (1, 2))
    with workspace.environments.open(first) as one, workspace.environments.open(second) as two:
        assert [ask(each, "toy", "VALUE") for each in (one, two)] == ["1", "2"]
        assert (one.packages, one.module) == ({"toy": "1.0"}, "toy")
        one.python.with_name("mark").touch()
    with Workspace().environments.open(first) as again:
        assert again.python.with_name("mark").exists()


def test_environments_share_files_by_hard_links(workspace, tmp_path):
    build, helper = build_of(workspace), str(toy.make_wheel(tmp_path, name="helper"))
    sha256 = hashlib.sha256(Path(helper).read_bytes()).hexdigest()
    with workspace.environments.open(build) as one, workspace.environments.open(build, [helper]) as two:
        assert two.packages == {"helper": f"1.0 (sha256 {sha256[:12]})", "toy": "1.0"}
        assert one.python != two.python
        assert Path(ask(one, "toy", "__file__")).samefile(ask(two, "toy", "__file__"))


@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_another_build_in_the_wheels_place_is_caught(workspace, tmp_path, monkeypatch, version):
    build = build_of(workspace)
    impostor = toy.make_wheel(tmp_path, version, code="OTHER = True")
    (tmp_path / "override.txt").write_text(f"toy @ {impostor.as_uri()}")
    with monkeypatch.context() as overridden:
        overridden.setenv("UV_OVERRIDE", str(tmp_path / "override.txt"))
        with (
            pytest.raises(TorchhoundError, match=f"gave another toy {version}"),
            workspace.environments.open(build),
        ):
            pass
    with workspace.environments.open(build) as environment:
        assert ask(environment, "toy", "work.__name__") == "work"


def test_a_local_wheel_beside_the_build_is_installed_again_when_it_changes(workspace, tmp_path):
    build = build_of(workspace)
    for value in ("1", "22"):
        helper = toy.make_wheel(tmp_path, name="helper", code=f"VALUE = {value}")
        for requirement in (portable(helper.name), f"helper @ {helper.as_uri()}"):
            with workspace.environments.open(build, [requirement]) as environment:
                assert ask(environment, "helper", "VALUE") == value


def test_a_local_project_beside_the_build_is_installed_again_only_when_it_changes(workspace, tmp_path):
    build, project = build_of(workspace), tmp_path / "project"
    project.mkdir()
    (project / "backend.py").write_text(BACKEND)
    (project / "pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    )
    for value in ("1", "22"):
        (project / "helper.py").write_text(f"VALUE = {value}")
        before = fingerprint(project)
        for requirement in (portable("./project"), f"helper @ {project.as_uri()}"):
            with workspace.environments.open(build, [requirement]) as environment:
                assert ask(environment, "helper", "VALUE") == value
        assert fingerprint(project) == before


def test_only_paths_are_made_absolute(tmp_path):
    (tmp_path / "numpy").mkdir()
    for unchanged in (
        "numpy",
        "numpy[a]<2",
        "a @ git+ssh://git@host.invalid/a",
        "https://host.invalid/a.whl",
    ):
        assert (portable(unchanged), local_path(unchanged)) == (unchanged, None)
    assert portable(".[fast]") == f"{tmp_path}[fast]"
    assert portable("a @ libs/a") == f"a @ {tmp_path}/libs/a"


def test_two_processes_install_a_build_once(tmp_path):
    command = [sys.executable, "-c", OPEN, toy.make_wheel(tmp_path)]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    said = "".join(process.communicate()[0] for process in processes)
    assert (said.count("Installing"), said.count("{'toy': '1.0'}")) == (1, 2)


def test_a_killed_install_leaves_the_cache_usable(pip, workspace, tmp_path):
    wheel = toy.make_wheel(tmp_path, requires=["helper"])
    toy.make_wheel(tmp_path / "index/cpu", name="helper")
    write_page(tmp_path / "index", "cpu", "helper")
    reached, killed = threading.Event(), threading.Event()

    def stall():
        reached.set()
        return not killed.wait(60)

    with servers.serve(tmp_path / "index", cut=stall) as url:
        pip(index_url=f"{url}/cpu")
        with subprocess.Popen([sys.executable, "-c", OPEN, wheel], start_new_session=True) as process:
            assert reached.wait(60)
            os.killpg(process.pid, signal.SIGKILL)
        killed.set()
        with workspace.environments.open(resolve(str(wheel), workspace)) as environment:
            assert ask(environment, "helper", "work.__name__") == "work"


def test_only_the_folders_of_killed_processes_are_cleaned_up(workspace):
    litter = [workspace.cache.root / name for name in ("scratch/dead", "environments/half", "wheels/half")]
    for folder in litter:
        folder.mkdir(parents=True)
    with workspace.cache.scratch() as live, workspace.environments.open(build_of(workspace, "1.0")):
        assert live.exists()
    with workspace.environments.open(build_of(workspace, "2.0")):
        assert not any(folder.exists() for folder in litter)


@pytest.mark.parametrize("versions", ["12345", "11111"])
def test_eviction_frees_the_disk_and_spares_what_is_open(monkeypatch, versions):
    monkeypatch.setenv("TORCHHOUND_CACHE_GB", str(5 * MB / 1e9))
    monkeypatch.setattr(cache, "_GRACE_SECONDS", 0)
    workspace = Workspace()

    def opened(number):
        files = {"toy/ballast": str(number) * 2 * MB}
        return workspace.environments.open(build_of(workspace, versions[number], files=files))

    with opened(0) as held:
        for number in range(1, 5):
            with opened(number) as newest:
                pass
        assert [ask(each, "toy", "__name__") for each in (held, newest)] == ["toy", "toy"]
    assert len(list(workspace.cache.root.glob("environments/*"))) == 2
    assert disk_use(workspace.cache.root) < 7 * MB  # these two, and the newest wheel


def test_a_cached_release_is_not_evicted_between_resolving_and_installing(pip, monkeypatch):
    monkeypatch.setenv("TORCHHOUND_CACHE_GB", "1e-9")
    pip(no_index=1, find_links=toy.make_wheel(Path("releases").absolute(), "2.0").parent)
    workspace = Workspace()
    resolve("toy==2.0", workspace)
    for mark in workspace.cache.root.glob("wheels/*/.ready"):
        os.utime(mark, (time.time() - 86400,) * 2)
    control, treatment = build_of(workspace), resolve("toy==2.0", workspace)
    with workspace.environments.open(control), workspace.environments.open(treatment) as environment:
        assert environment.packages == {"toy": "2.0"}


def test_one_build_in_both_arms_gets_two_installs_with_their_own_native_code(workspace):
    build = build_of(workspace, files={"toy/lib/native.so.1": "code"})
    with workspace.environments.open_both(build, build) as both:
        one, other = (Path(ask(each, "toy", "__file__")).parent / "lib/native.so.1" for each in both)
        assert both[0].packages == both[1].packages
        assert one.read_text() == other.read_text()
        assert not one.samefile(other)


def test_a_new_environment_takes_the_bytecode_of_identical_files_only(workspace):
    old, new = (
        build_of(
            workspace, f"{number}.0", files={"toy/same.py": "VALUE = 0", "toy/other.py": f"VALUE = {number}"}
        )
        for number in (1, 2)
    )
    with workspace.environments.open(old) as control:
        assert [ask(control, f"toy.{name}", "VALUE") for name in ("same", "other")] == ["0", "1"]
    with workspace.environments.open_both(old, new) as (_, treatment):
        compiled = {path.name.partition(".")[0]: path for path in treatment.folder.rglob("toy/*/*.pyc")}
        assert compiled.keys() == {"__init__", "same"}
        before = compiled["same"].stat().st_ino
        assert [ask(treatment, f"toy.{name}", "VALUE") for name in ("same", "other")] == ["0", "2"]
        assert compiled["same"].stat().st_ino == before  # Python has accepted it


def test_a_damaged_release_is_refused_at_its_install_and_fetched_again(pip):
    wheel = toy.make_wheel(Path("releases").absolute(), "2.0")
    pip(no_index=1, find_links=wheel.parent)
    whole, workspace = wheel.read_bytes(), Workspace()
    wheel.write_bytes(whole.replace(b"def spin", b"def spun"))
    with (
        pytest.raises(TorchhoundError, match="torn or damaged"),
        workspace.environments.open(resolve("toy==2.0", workspace)),
    ):
        pass
    wheel.write_bytes(whole)
    with workspace.environments.open(resolve("toy==2.0", workspace)) as environment:
        assert environment.packages == {"toy": "2.0"}
