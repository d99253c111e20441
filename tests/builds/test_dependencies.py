import datetime as dt
import hashlib
import shutil
import subprocess

import pytest

from tests import toy
from torchhound.base.errors import TorchhoundError
from torchhound.builds.workspace import Workspace
from torchhound.demo.index_server import write_page
from torchhound.records.build import Overlay

NIGHT, NEXT = dt.date(2026, 12, 24), dt.date(2026, 12, 25)
VERSION = "1.0.dev20261224+cpu"
INSTALLED = {"toy": VERSION, "kernels": "3.0+git1", "runtime-lib": "2.0", "stable": "1.0"}


@pytest.fixture(autouse=True)
def _releases(pip, tmp_path):
    """pip's own index, which has one package."""
    toy.make_wheel(tmp_path / "releases/simple", name="stable")
    write_page(tmp_path / "releases", "simple", "stable")
    page = tmp_path / "releases/simple/stable/index.html"
    page.write_text(page.read_text().replace('"/simple/', '"../'))
    pip(index_url=page.parents[1].as_uri())


def offer(index, name, version, **more):
    wheel = toy.make_wheel(index.root / "cpu", version, name=name, **more)
    page = index.root / "cpu" / name.replace("_", "-") / "index.html"
    page.parent.mkdir(exist_ok=True)
    with page.open("a") as file:
        print(f'<a href="../{wheel.name}">{wheel.name}</a>', file=file)
    return wheel


@pytest.fixture
def kernels(index):
    """The nightly pins this wheel, which needs one more from the nightly index and one release."""
    index.publish(NIGHT, requires=["kernels==3.0+git1", "absent; extra == 'docs'"])
    offer(index, "runtime_lib", "2.0")
    return offer(index, "kernels", "3.0+git1", requires=["runtime-lib", "stable"])


def elsewhere():
    """Another machine: the same store, and an empty cache."""
    shutil.rmtree(Workspace().cache.root)
    return Workspace()


def stored(workspace):
    return sorted(key.rpartition("/")[2].partition("-")[0] for key in workspace.store.keys("wheels/"))


def packages(workspace, build, requirements=()):
    with workspace.environments.open(build, requirements) as environment:
        return environment.packages


@pytest.mark.parametrize("fate", ["forgotten", "changed", "unreachable"])
def test_a_prepared_nightly_installs_whatever_becomes_of_the_index(
    index, kernels, workspace, monkeypatch, fate
):
    old = workspace.mirror("cpu").build(NIGHT)  # as an earlier release left it
    assert workspace.prepare_nightly("cpu", NIGHT) == old
    assert stored(workspace) == ["kernels", "runtime_lib", "toy"]
    assert not (workspace.cache.root / "environments").exists()
    if fate == "forgotten":
        shutil.rmtree(index.root / "cpu")
    elif fate == "changed":
        offer(index, "kernels", "3.0+git1", requires=["absent"])
    else:
        monkeypatch.setenv("TORCHHOUND_INDEX_URL", "http://127.0.0.1:1")
        monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    later = elsewhere()
    assert later.prepare_nightly("cpu", NIGHT) == old
    assert not later.wheels.is_cached(old.wheel)
    if fate == "unreachable":
        assert packages(later, old, ["stable>=1"]) == INSTALLED
    later.store.create("overlays/empty.zip", b"PK\x05\x06" + bytes(18))
    overlaid = old.model_copy(update={"overlay": Overlay(key="overlays/empty.zip")})
    assert packages(later, overlaid) == INSTALLED


def test_requirements_are_mirrored_and_may_change_later(index, kernels, workspace, tmp_path):
    offer(index, "vision", "1.0.dev20261224", requires=[f"toy=={VERSION}"])
    offer(index, "vision", "1.0.dev20261225", requires=["toy==1.0.dev20261225+cpu"])
    build = workspace.prepare_nightly("cpu", NIGHT, ["vision>=0.dev0"])
    shutil.rmtree(index.root / "cpu")
    offer(index, "audio", "1.0")
    assert packages(elsewhere(), build, ["audio"]) == INSTALLED | {"audio": "1.0"}

    elsewhere().prepare_nightly("cpu", NIGHT, ["audio", str(tmp_path / "only/in/the/pod")])
    shutil.rmtree(index.root / "cpu")
    both = packages(elsewhere(), build, ["vision>=0.dev0", "audio"])
    assert both == INSTALLED | {"audio": "1.0", "vision": "1.0.dev20261224"}


@pytest.mark.parametrize("fault", ["absent", "torn", "unlisted"])
def test_a_failure_names_its_cause_and_is_not_permanent(index, kernels, workspace, fault):
    broken = index.root / "cpu/kernels/index.html" if fault == "unlisted" else kernels
    whole = broken.read_bytes()
    broken.write_bytes(whole.replace(b"def spin", b"def spun")) if fault == "torn" else broken.unlink()
    with pytest.raises(TorchhoundError, match=r"dependenc.* of nightly:2026-12-24.*kernels"):
        workspace.prepare_nightly("cpu", NIGHT)
    assert stored(workspace) == ["toy"]
    broken.write_bytes(whole)
    assert packages(workspace, workspace.prepare_nightly("cpu", NIGHT)) == INSTALLED


def test_forgetting_a_night_keeps_what_another_needs(index, kernels, workspace):
    offer(index, "kernels", "3.0+git2", requires=["runtime-lib"])
    index.publish(NEXT, requires=["kernels==3.0+git2"])
    workspace.prepare_nightly("cpu", NIGHT)
    build = workspace.prepare_nightly("cpu", NEXT)
    assert stored(workspace) == ["kernels", "kernels", "runtime_lib", "toy", "toy"]
    shutil.rmtree(index.root / "cpu")

    workspace.mirror("cpu").forget(NIGHT)
    assert stored(workspace) == ["kernels", "runtime_lib", "toy"]
    assert packages(elsewhere(), build)["kernels"] == "3.0+git2"
    workspace.mirror("cpu").forget(NEXT)
    assert workspace.store.keys("") == []


def test_a_dependency_whose_hash_is_listed_is_downloaded_once(index, kernels, workspace, caplog):
    page = index.root / "cpu/kernels/index.html"
    sha256 = hashlib.sha256(kernels.read_bytes()).hexdigest()
    page.write_text(page.read_text().replace('.whl"', f'.whl#sha256={sha256}"'))
    index.publish(NEXT, requires=["kernels"])
    caplog.set_level("INFO")
    workspace.prepare_nightly("cpu", NIGHT)
    build = elsewhere().prepare_nightly("cpu", NEXT)
    assert caplog.text.count("Downloading kernels") == 1
    shutil.rmtree(index.root / "cpu")
    assert packages(elsewhere(), build)["kernels"] == "3.0+git1"


def test_damaged_copies_are_replaced(index, kernels, workspace):
    build = workspace.prepare_nightly("cpu", NIGHT)
    (key,) = [key for key in workspace.store.keys("wheels/") if "kernels" in key]
    whole = kernels.read_bytes()
    workspace.store.replace(key, b"rot")
    assert packages(elsewhere(), build) == INSTALLED
    workspace.prepare_nightly("cpu", NIGHT)
    assert workspace.store.read(key) == whole

    workspace.store.replace(*workspace.store.keys("dependencies/"), b"rot")
    workspace.prepare_nightly("cpu", NIGHT)
    shutil.rmtree(index.root / "cpu")
    shutil.rmtree(workspace.cache.root / "environments")
    for copy in workspace.cache.root.glob("wheels/*/*.whl"):
        copy.unlink()
        copy.write_bytes(b"rot")
    assert packages(workspace, build) == INSTALLED


def test_a_nightly_with_no_dependencies_starts_no_process(index, workspace, monkeypatch):
    index.publish(NIGHT, requires=["absent; extra == 'docs'"])
    monkeypatch.delattr(subprocess, "Popen")
    assert workspace.prepare_nightly("cpu", NIGHT).version == VERSION


def test_an_index_with_a_password_is_recognized(index, kernels, monkeypatch):
    monkeypatch.setenv("TORCHHOUND_INDEX_URL", index.url.replace("//", "//reader:opensesame@") + "/")
    workspace = Workspace()
    workspace.prepare_nightly("cpu", NIGHT)
    assert stored(workspace) == ["kernels", "runtime_lib", "toy"]
    assert not any(b"opensesame" in workspace.store.read(key) for key in workspace.store.keys(""))


def test_new_bytes_under_an_old_version_reach_yesterdays_control_too(index, kernels, workspace):
    control = workspace.prepare_nightly("cpu", NIGHT)
    packages(workspace, control)
    offer(index, "runtime_lib", "2.0", code="NEW = True")
    index.publish(NEXT, requires=["kernels==3.0+git1"])
    locks = workspace.environments.locks
    treatment = locks.lock(workspace.prepare_nightly("cpu", NEXT))
    for build in (treatment, locks.lock(control, (), treatment.pins)):
        with workspace.environments.open(build) as environment:
            subprocess.run([environment.python, "-I", "-c", "from runtime_lib import NEW"], check=True)
