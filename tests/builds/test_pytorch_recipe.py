"""PyTorch's recipe, on a small repository with its layout. nvcc and NVIDIA's packages are stand-ins."""

import json
import os
import platform
import subprocess
import zipfile

import pytest

from tests import projects, toy
from torchhound.builds import recipes
from torchhound.builds.failures import BuildFailedError
from torchhound.builds.workspace import Workspace
from torchhound.settings.model import Recipe, Settings

pytestmark = pytest.mark.full  # they need a C compiler

NVCC = """#!/bin/sh
case $1 in
  --version) echo "Cuda compilation tools, release $STAND_IN_CUDA, V$STAND_IN_CUDA.88" ;;
  --list-gpu-code) printf 'sm_%s\\n' 75 80 86 87 89 90 100 120 ;;
esac
"""

# It keeps its variables in the wheel, and finds cuDNN and its requirements where PyTorch's build does.
GENERATE = """
import json, shlex
variables = dict(os.environ)
pathlib.Path(name, "seen.json").write_text(json.dumps(variables))
if name == "torch" and "CUDNN_LIBRARY" in variables:
    flags = [*shlex.split(variables["LDFLAGS"]), "-L", variables["CUDNN_LIBRARY"], "-lcudnn"]
    pathlib.Path("torch/lib").mkdir()
    subprocess.run(["cc", "-shared", "-fPIC", "cuda.c", "-o", "torch/lib/cuda.so", *flags], check=True)
"""
BACKEND = projects.BACKEND.replace('glob("*.*")', 'rglob("*.*")').replace(
    'Version: 1.0\\n")', 'Version: 1.0\\n" + requires(name))'
) + (
    "def requires(name):\n"
    "    extra = os.environ.get('PYTORCH_EXTRA_INSTALL_REQUIREMENTS', '') if name == 'torch' else ''\n"
    "    return ''.join(f'Requires-Dist: {each.strip()}\\n' for each in extra.split('|') if each)\n"
)

STAGE_2 = """
import os, sys, zipfile
import torch
runs = "9.0" in os.environ["TORCH_CUDA_ARCH_LIST"]
if sys.argv[1] == "--print-verdict":
    print("RUN" if runs else "SKIP")
elif runs:
    import cutlass
    with zipfile.ZipFile(sys.argv[2], "a") as wheel:
        wheel.writestr("torch/kernels.bin", "")
"""

PYTORCH = {
    "torch/__init__.py": "",
    "aten/src/ATen/native/native_functions.yaml": "",
    "aten/src/ATen/CMakeLists.txt": "if(FLASH_ATTENTION_MAX_JOBS)\nendif()\n",
    "pyproject.toml": projects.buildable("torch")["pyproject.toml"].replace("[]", '["builder"]')
    + "[dependency-groups]\ndev = []\n",
    "backend.py": f"import builder\n{BACKEND}",
    "generate.py": GENERATE,
    "cuda.c": "int cudnnGetVersion(void); int cudnn_version(void) { return cudnnGetVersion(); }",
    "tools/native_aot/build_stage2.py": STAGE_2,
    ".ci/pytorch/common_utils.sh": "function install_cutlass_dsl() { pip_install cutlass==1.0; }\n",
    ".ci/docker/triton_version.txt": "3.9.0\n",
    ".ci/wheel/linux/build_env_setup.py": (
        "raise SystemExit('this file must not be run')\n"
        f"TORCH_CUDA_ARCH_LIST_TABLE: dict = {{'13.0': {{{platform.machine()!r}: {{120, 80, 90}}}}}}\n"
    ),
    ".github/scripts/generate_binary_build_matrix.py": (
        "PYTORCH_EXTRA_INSTALL_REQUIREMENTS = {\n"
        "    '13.0': ('cuda-toolkit==13.0.3 | ' \"nvidia-cudnn-cu13==9.24; platform_system == 'Linux'\"),\n"
        "    'xpu': 'other',\n"
        "}\n"
    ),
}

LOAD = """
import ctypes, pathlib, torch
print(ctypes.CDLL(pathlib.Path(torch.__file__).parent / "lib/cuda.so").cudnn_version())
"""


@pytest.fixture(autouse=True)
def _toolkit(tmp_path, monkeypatch, pip):
    (tmp_path / "nvcc").write_text(NVCC)
    (tmp_path / "nvcc").chmod(0o755)
    for name in [name for name in os.environ if name.startswith(("CUD", "USE_", "TORCH_", "PYTORCH_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("CUDACXX", str(tmp_path / "nvcc"))
    monkeypatch.setenv("STAND_IN_CUDA", "13.0")
    monkeypatch.setenv("MAX_JOBS", "16")
    monkeypatch.setattr(recipes, "_memory_bytes", lambda: 64 << 30)

    link = ["cc", "-shared", "-fPIC", "-Wl,-soname,libcudnn.so.9", "-xc", "-", "-o", "libcudnn.so.9"]
    subprocess.run(link, input=b"int cudnnGetVersion(void) { return 924; }", check=True)
    cudnn = {"nvidia/cudnn/lib/libcudnn.so.9": (tmp_path / "libcudnn.so.9").read_bytes()}
    toy.make_wheel("packages", "9.24", name="nvidia_cudnn_cu13", files=cudnn)
    versions = {
        "builder": "1.0",
        "cutlass": "1.0",
        "ninja": "1.0",
        "cuda_toolkit": "13.0.3",
        "triton": "3.8.0",
    }
    for name, version in versions.items():
        toy.make_wheel("packages", version, name=name)
    pip(no_index=1, find_links=tmp_path / "packages")


def build(history, files=None, requirements=(), **recipe):
    commit = history.commit(
        {name: text for name, text in (PYTORCH | (files or {})).items() if text is not None}
    )
    workspace = Workspace(Settings(recipe=Recipe(**recipe)))
    return workspace, workspace.compiler.build(workspace.repo(str(history.path)), commit, requirements)


def members(workspace, wheel):
    return zipfile.Path(workspace.wheels.path(wheel), f"{wheel.package}/")


def seen(workspace, wheel):
    return json.loads((members(workspace, wheel) / "seen.json").read_text())


def test_a_cuda_wheel_is_built_like_its_nightly_and_brings_what_it_needs(history, tmp_path):
    vision = toy.History(tmp_path / "vision")
    vision.commit(
        projects.buildable("torchvision") | {"torchvision/__init__.py": "", "generate.py": GENERATE}
    )

    workspace, built = build(history, None, ["torchvision"], libraries={"torchvision": str(vision.path)})

    torch, torchvision = seen(workspace, built.wheel), seen(workspace, built.libraries[0])
    assert torch["TORCH_CUDA_ARCH_LIST"] == torchvision["TORCH_CUDA_ARCH_LIST"] == "8.0;9.0;12.0+PTX"
    assert (torch["FLASH_ATTENTION_MAX_JOBS"], torch["MAX_JOBS"], torch["BUILD_TEST"]) == ("6", "16", "0")
    assert torchvision["FORCE_CUDA"] == "1"
    assert (members(workspace, built.wheel) / "kernels.bin").exists()
    with workspace.environments.open(built) as environment:
        assert (environment.packages["triton"], environment.packages["cuda-toolkit"]) == ("3.8.0", "13.0.3")
        assert subprocess.check_output([environment.python, "-c", LOAD], text=True) == "924\n"


def test_a_nightlys_triton_fits_the_wheel_and_a_later_one_does_not(history):
    for version in ("3.9.0+git1234abcd", "3.10.0"):
        toy.make_wheel("packages", version, name="triton")
    workspace, built = build(history)
    with workspace.environments.open(built) as environment:
        assert environment.packages["triton"] == "3.9.0+git1234abcd"


def test_an_older_commit_on_a_toolkit_that_it_does_not_list(history, monkeypatch):
    monkeypatch.setenv("STAND_IN_CUDA", "13.1")
    older = {"aten/src/ATen/CMakeLists.txt": "", "tools/native_aot/build_stage2.py": None}
    workspace, built = build(history, older)
    variables = seen(workspace, built.wheel)
    assert variables["TORCH_CUDA_ARCH_LIST"] == "7.5;8.0;8.6;9.0;10.0;12.0+PTX"
    assert variables["MAX_JOBS"] == "12"
    requirements = variables["PYTORCH_EXTRA_INSTALL_REQUIREMENTS"].split("|")
    assert list(map(recipes.package_of, requirements)) == ["nvidia-cudnn-cu13", "triton"]


def test_the_users_variables_win(history, monkeypatch):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "8.0")
    own = {"FLASH_ATTENTION_MAX_JOBS": "2", "PYTORCH_EXTRA_INSTALL_REQUIREMENTS": "triton"}
    workspace, built = build(history, variables=own)
    variables = seen(workspace, built.wheel)
    assert variables.items() >= (own | {"TORCH_CUDA_ARCH_LIST": "8.0"}).items()
    assert "CUDNN_LIBRARY" not in variables
    assert not (members(workspace, built.wheel) / "kernels.bin").exists()


def test_a_build_for_the_cpu_is_kept_apart_and_needs_nothing_of_cuda(history, monkeypatch):
    workspace, for_cuda = build(history)
    monkeypatch.setenv("USE_CUDA", "0")
    for_cpu = workspace.compiler.build(workspace.repo(str(history.path)), for_cuda.commit)
    assert not {"FORCE_CUDA", "PYTORCH_EXTRA_INSTALL_REQUIREMENTS"} & seen(workspace, for_cpu.wheel).keys()


def test_a_commit_is_not_built_without_cudnn(history, monkeypatch):
    monkeypatch.setenv("STAND_IN_CUDA", "14.0")
    with pytest.raises(BuildFailedError, match="names no cuDNN for CUDA 14"):
        build(history)


def test_a_failed_second_stage_leaves_no_wheel_without_its_kernels(history):
    with pytest.raises(BuildFailedError, match="cannot export"):
        build(history, {"tools/native_aot/build_stage2.py": "raise SystemExit('cannot export')"})
