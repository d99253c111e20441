"""A small package called `toy`, as real wheels, a real git history and a real index on loopback."""

import datetime as dt
import os
import subprocess
import textwrap
import zipfile
from pathlib import Path

from torchhound.demo.index_server import write_page

SUITE = """
import toy

def bench_work():
    return toy.work

def bench_rest():
    return toy.rest
"""


def source(work=1, body=""):
    """The package's code. `work` scales the time of `toy.work`, which first runs `body`."""
    return (
        "import os, time\n\n"
        "def spin(seconds):\n"
        "    end = time.perf_counter() + seconds\n"
        "    while time.perf_counter() < end:\n"
        "        pass\n\n"
        f"def work():\n{textwrap.indent(body, '    ')}\n    spin({work} * 0.0005)\n\n"
        "def rest():\n    spin(0.0005)\n"
    )


def make_wheel(folder, version="1.0", code=None, commit=None, requires=(), name="toy", files=None):
    members = {f"{name}/__init__.py": code or source(), **(files or {})}
    if commit:
        members[f"{name}/version.py"] = f"git_version = {commit!r}\n"
    info = f"{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {requirement}\n" for requirement in requires)
    members[f"{info}/METADATA"] = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}"
    members[f"{info}/WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    members[f"{info}/RECORD"] = "".join(f"{member},,\n" for member in (*members, f"{info}/RECORD"))
    path = Path(folder) / f"{name}-{version}-py3-none-any.whl"
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for member, text in members.items():
            archive.writestr(zipfile.ZipInfo(member), text)
    return path


class Index:
    def __init__(self, root, url):
        self.root = root
        self.url = url
        write_page(root, "cpu", "toy")

    def publish(self, night, code=None, commit=None, **more):
        version = f"1.0.dev{dt.date.fromisoformat(str(night)):%Y%m%d}+cpu"
        wheel = make_wheel(self.root / "cpu", version, code, commit, **more)
        write_page(self.root, "cpu", "toy")
        return wheel

    def forget(self, wheel):
        wheel.unlink()
        write_page(self.root, "cpu", "toy")


class History:
    """A git repository whose first commit holds the package."""

    def __init__(self, path):
        self.path = Path(path)
        self.path.mkdir(parents=True)
        self.git("init", "--quiet", "--initial-branch=main")
        self.commits = []
        self.commit({"toy/__init__.py": source()})

    def git(self, *arguments):
        identity = ("-c", "user.name=torchhound tests", "-c", "user.email=tests@example.invalid")
        isolated = {**os.environ, "GIT_CONFIG_GLOBAL": os.devnull}
        command = ["git", "-C", self.path, *identity, *arguments]
        return subprocess.run(
            command, env=isolated, check=True, capture_output=True, text=True
        ).stdout.strip()

    def commit(self, files=None, subject=None):
        """Write files, or delete those given as None. By default the commit changes nothing that matters."""
        number = len(self.commits)
        for name, text in (files or {"toy/notes.py": f"NUMBER = {number}\n"}).items():
            path = self.path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink() if text is None else path.write_text(text)
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", subject or f"Change {number}")
        self.commits.append(self.git("rev-parse", "HEAD"))
        return self.commits[-1]

    def files(self, commit):
        names = self.git("ls-tree", "-r", "--name-only", commit, "toy").splitlines()
        return {name: self.git("show", f"{commit}:{name}") + "\n" for name in names}

    def publish(self, index, night, commit, **more):
        """Cut a nightly as PyTorch does: from a commit on the branch `nightly` that names the one on main."""
        subject = f"{night} nightly release ({commit})"
        stamp = self.git("commit-tree", f"{commit}^{{tree}}", "-m", subject)
        self.git("update-ref", f"refs/heads/nightly-{night}", stamp)
        files = self.files(commit) | ({"toy/__init__.py": more["code"]} if "code" in more else {})
        return index.publish(night, commit=stamp, files=files, **more)
