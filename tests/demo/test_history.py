import base64
import csv
import datetime as dt
import hashlib
import random
import subprocess
import zipfile

import pytest

from tests import toy
from torchhound.builds.resolve import resolve
from torchhound.builds.workspace import Workspace
from torchhound.demo.history import SLOWDOWNS, Fault, TorchHistory
from torchhound.demo.repack import repack
from torchhound.demo.torch_wheel import cpu_wheel

FILES = {
    "torch/version.py": f"__version__ = '2.0+cpu'\ngit_version = '{'a' * 40}'\n",
    "torch/nn/functional.py": "def relu(x):\n    return max(x, 0)\n",
    "torch/nn/init.py": "",
}
FAULT = Fault("Slow relu down", "torch/nn/functional.py", "    return max(", "sum(range(1000))")


@pytest.fixture
def wheel(tmp_path):
    return toy.make_wheel(tmp_path, "2.0+cpu", name="torch", files=FILES)


def test_a_repacked_wheel_is_whole_and_its_record_is_true(wheel, tmp_path):
    repacked = repack(
        wheel, tmp_path / "out", "2.0.dev20260101+cpu", {"torch/nn/init.py": b"x = 1\n"}, "b" * 40
    )

    assert repacked.name == "torch-2.0.dev20260101+cpu-py3-none-any.whl"
    with zipfile.ZipFile(repacked) as archive:
        assert archive.testzip() is None
        assert archive.read("torch/nn/functional.py").decode() == FILES["torch/nn/functional.py"]
        assert b"Version: 2.0.dev20260101+cpu\n" in archive.read(
            "torch-2.0.dev20260101+cpu.dist-info/METADATA"
        )
        assert (
            archive.read("torch/version.py").decode()
            == f"__version__ = '2.0.dev20260101+cpu'\ngit_version = '{'b' * 40}'\n"
        )
        lines = archive.read("torch-2.0.dev20260101+cpu.dist-info/RECORD").decode().splitlines()
        record = {name: facts for name, *facts in csv.reader(lines)}
        assert sorted(record) == sorted(archive.namelist())
    sha256 = base64.urlsafe_b64encode(hashlib.sha256(b"x = 1\n").digest()).decode().rstrip("=")
    assert record["torch/nn/init.py"] == [f"sha256={sha256}", "6"]


def test_the_planted_commit_is_the_one_that_brings_the_fault_and_the_nightly_leads_to_main(
    wheel, index, tmp_path, monkeypatch
):
    history = TorchHistory(wheel, tmp_path / "pytorch")
    planted = history.grow(6, FAULT, random.Random(1))
    history.publish(index.root, dt.date(2026, 1, 2))

    def git(*arguments):
        return subprocess.run(
            ["git", "-C", history.path, *arguments], capture_output=True, text=True
        ).stdout.split()

    assert git("log", "--format=%H", "-S", FAULT.statement, "main") == [planted]
    monkeypatch.setenv("TORCHHOUND_PACKAGE", "torch")
    monkeypatch.setenv("TORCHHOUND_REPO", str(history.path))
    build = resolve("nightly:latest", Workspace())
    assert [build.wheel.git_version, build.commit] == git("rev-parse", "nightly", "main")


@pytest.mark.torch
def test_every_slowdown_has_its_place_in_real_torch(workspace):
    with zipfile.ZipFile(workspace.wheels.path(cpu_wheel(workspace, "http://127.0.0.1:1").wheel)) as archive:
        counts = [archive.read(fault.path).decode().count(f"\n{fault.before}") for fault in SLOWDOWNS]
    assert counts == [1] * len(SLOWDOWNS)
