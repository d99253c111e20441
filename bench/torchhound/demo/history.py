"""Writes a git history of torch's Python sources and stand-in C++ files, in which one commit is slow."""

import datetime as dt
import os
import random
import zipfile
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from torchhound.base.errors import TorchhoundError
from torchhound.base.programs import run
from torchhound.demo.index_server import write_page
from torchhound.demo.repack import repack

_IDENTITY = ("-c", "user.name=torchhound demo", "-c", "user.email=demo@example.invalid")
# Ignore the user's git settings, such as hooks, signing and line endings.
_NO_USER_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_SYSTEM": os.devnull}
_NATIVE = ("aten/src/ATen/native/SoftMax.cpp", "aten/src/ATen/native/Linear.cpp", "c10/core/TensorImpl.cpp")


@dataclass(frozen=True)
class Fault:
    """A statement to insert in a file, before the first line that starts with `before`."""

    subject: str
    path: str
    before: str
    statement: str


def _finite_check(function: str, path: str, before: str, tensor: str = "input") -> Fault:
    statement = f'torch._assert(torch.isfinite({tensor}).all(), "{function} got a value that is not finite")'
    return Fault(f"Reject values that are not finite in {function}", path, before, statement)


SLOWDOWNS = (
    _finite_check("layer_norm", "torch/nn/functional.py", "    return torch.layer_norm("),
    _finite_check("batch_norm", "torch/nn/functional.py", "    return torch.batch_norm("),
    _finite_check("softmax", "torch/nn/functional.py", "        ret = input.softmax(dim)"),
    _finite_check(
        "Linear", "torch/nn/modules/linear.py", "        return F.linear(input, self.weight", "self.weight"
    ),
)


class TorchHistory:
    def __init__(self, wheel: Path, path: Path) -> None:
        self.path = path
        self._wheel = wheel
        with zipfile.ZipFile(wheel) as archive:
            members = archive.namelist()
            names = [name for name in members if name.startswith("torch/") and name.endswith(".py")]
            written_by_a_build = "torch/version.py"
            archive.extractall(path, [name for name in names if name != written_by_a_build])
        self._editable = [name for name in names if name.startswith(("torch/nn/", "torch/optim/"))]
        self._extension = next((name for name in members if fnmatchcase(name, "torch/_C.*.so")), None)
        for name in _NATIVE:
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_text(
                "// Stands in for torch's native sources, which its wheel does not hold.\n"
            )
        self._git("init", "--quiet", "--initial-branch=main")
        self._git("add", "--all")
        self.first = self._commit(f"Import the Python sources of {wheel.name}")

    def grow(self, commits: int, fault: Fault, rng: random.Random) -> str:
        """Add commits, of which every second changes C++ and one has the fault. Return that one's hash."""
        culprit = rng.randrange(commits)
        hashes = [
            self._plant(fault)
            if n == culprit
            else self._edit(rng.choice(_NATIVE if n % 2 else self._editable))
            for n in range(commits)
        ]
        return hashes[culprit]

    def publish(self, index: Path, night: dt.date) -> None:
        """Cut a nightly from main as PyTorch does: by a commit on `nightly` that names the one on main."""
        main = self._git("rev-parse", "main")
        previous = self._git("for-each-ref", "--format=%(objectname)", "refs/heads/nightly")
        cut = self._git(
            "commit-tree", "main^{tree}", "-p", previous or main, "-m", f"{night} nightly release ({main})"
        )
        self._git("update-ref", "refs/heads/nightly", cut)
        changed = self._git("diff", "--name-only", self.first, main).splitlines()
        release = self._wheel.name.split("-")[1].partition("+")[0]
        files = {name: (self.path / name).read_bytes() for name in changed if name not in _NATIVE}
        if self._extension:  # the loader ignores what follows a library, so each night can have its own
            with zipfile.ZipFile(self._wheel) as archive:
                files[self._extension] = archive.read(self._extension) + main.encode()
        repack(self._wheel, index / "cpu", f"{release}.dev{night:%Y%m%d}+cpu", files, cut)
        write_page(index, "cpu", "torch")

    def _plant(self, fault: Fault) -> str:
        file = self.path / fault.path
        source = file.read_text(encoding="utf-8")
        if f"\n{fault.before}" not in source:
            raise TorchhoundError(f"{fault.path} of {self._wheel.name} has no line `{fault.before.strip()}`.")
        indent = fault.before.removesuffix(fault.before.lstrip())
        planted = source.replace(f"\n{fault.before}", f"\n{indent}{fault.statement}\n{fault.before}", 1)
        file.write_text(planted, encoding="utf-8")
        return self._commit(fault.subject)

    def _edit(self, name: str) -> str:
        with (self.path / name).open("a", encoding="utf-8") as file:
            file.write(f"\n{'//' if name in _NATIVE else '#'} A change that does no harm.\n")
        return self._commit(f"Add a comment to {name}")

    def _commit(self, subject: str) -> str:
        self._git("commit", "--quiet", "--all", "--message", subject)
        return self._git("rev-parse", "HEAD")

    def _git(self, *arguments: str) -> str:
        command = ["git", "-C", str(self.path), *_IDENTITY, *arguments]
        return run(command, f"git {arguments[0]} failed in the demo's repository", _NO_USER_CONFIG).strip()
