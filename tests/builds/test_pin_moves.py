import pytest

from torchhound.builds.pin_moves import pin_moves
from torchhound.records.build import Pin

MATRIX = ".github/scripts/generate_binary_build_matrix.py"


def matrix(older, newer):
    return f'"nvidia-cudnn-cu13=={older}; linux | "\n"nvidia-cudnn-cu13=={newer}; linux | "\n'


def project(*dependencies, dev=""):
    return f"[project]\ndependencies = {list(dependencies)}\n[dependency-groups]\ndev = ['{dev}']\n"


# The package, its two versions, the files of each commit, and the commits that moved its pin.
HISTORIES = {
    "a commit in a file": (
        "triton", "3.6.0+git0123abcd", "3.6.0+git4567abcd",
        [{".ci/pins/triton.txt": "0123abcd" * 5, ".ci/pins/triton-xpu.txt": "1" * 39 + "a"},
         {".ci/pins/triton-xpu.txt": "2" * 39 + "a"}, {".ci/pins/triton.txt": "4567abcd" * 5}],
        [2],
    ),
    "a vendor's name": (
        "nvidia-nccl-cu13", "2.27.5", "2.28.3",
        [{".ci/pins/nccl-cu13.txt": "v2.27.5-1\n"}, {"other": ""}, {".ci/pins/nccl-cu13.txt": "v2.28.3-1\n"}],
        [2],
    ),
    "one pin among those of other variants": (
        "nvidia-cudnn-cu13", "9.13", "9.15",
        [{MATRIX: matrix("9.10", "9.13")}, {MATRIX: matrix("9.11", "9.13")},
         {MATRIX: matrix("9.11", "9.15")}],
        [2],
    ),
    "a similar name": (
        "lift", "1.0", "2.0",
        [{"lift.txt": "1.0", "lift-extras.txt": "1.0"}, {"lift-extras.txt": "2.0"}, {"lift.txt": "2.0"}],
        [2],
    ),
    "pins for other purposes": (
        "lift", "1.0", "2.0",
        [{"pyproject.toml": project(dev="lift==1.0"), "requirements-dev.txt": "lift==1.0"},
         {"pyproject.toml": project(dev="lift==2.0")}, {"requirements-dev.txt": "lift==2.0"},
         {"CHANGELOG.md": "lift==2.0"}, {".github/workflows/ci.yml": "needs: lift==2.0"},
         {".ci/set_up.sh": "pip install lift==2.0"}],
        [],
    ),
    "a new dependency": (
        "lift", None, "2.0", [{"pyproject.toml": project()}, {"pyproject.toml": project("Lift")}], [1],
    ),
    "a lifted cap": (
        "lift", "1.0", "2.0",
        [{"setup.py": "install_requires=['lift>=0.1, <2']"},
         {"setup.py": "install_requires=['lift>=0.5, <2']"}, {"setup.py": "install_requires=['lift>=0.5']"}],
        [2],
    ),
    "versions that no wheel had": (
        "lift", "1.0", "2.0", [{"lift_version.txt": "5.0"}, {"lift_version.txt": "6.0"}], [],
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", HISTORIES)
def test_the_commits_that_moved_a_pin(history, workspace, name):
    package, old, new, changes, expected = HISTORIES[name]
    commits = [history.commit(files) for files in changes]
    pins = (version and Pin(package=package, requirement=f"{package}=={version}") for version in (old, new))
    moves = pin_moves(workspace.repo(str(history.path)), commits, *pins)
    assert [commits.index(move.commit) for move in moves] == expected
