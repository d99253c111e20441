"""Real servers for tests, on loopback."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from tenacity import Retrying, stop_after_delay, wait_fixed

from tests.conftest import TEST_VARIABLES

ROOT_KEYS = TEST_VARIABLES["AWS_ACCESS_KEY_ID"], TEST_VARIABLES["AWS_SECRET_ACCESS_KEY"]


def find(name, *folders):
    path = os.pathsep.join(map(str, (os.environ["PATH"], Path(sys.prefix, "tools", "bin"), *folders)))
    if program := shutil.which(name, path=path):
        return program
    pytest.skip(
        f"there is no {name} on PATH or in .venv/tools/bin; `make test-full` installs it where it can"
    )


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextmanager
def running(command, is_ready, **how):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, **how) as process:
        try:
            Retrying(stop=stop_after_delay(120), wait=wait_fixed(0.1), reraise=True)(is_ready)
            yield
        finally:
            process.terminate()


@contextmanager
def minio(folder):
    """Gives its port."""
    port = free_port()
    variables = {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        **dict(zip(("MINIO_ROOT_USER", "MINIO_ROOT_PASSWORD"), ROOT_KEYS, strict=True)),
        **dict.fromkeys(("MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"), "off"),
    }
    command = [find("minio"), "server", "--quiet", "--address", f"127.0.0.1:{port}", folder / "data"]
    health = f"http://127.0.0.1:{port}/minio/health/cluster"
    with running(command, lambda: httpx.get(health).raise_for_status(), env=variables):
        yield port


def postgres_program(name):
    return find(name, *Path("/usr/lib/postgresql").glob("*/bin"))


@contextmanager
def postgres():
    """Gives the URL of an empty database."""
    port, user = free_port(), "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        how = {"user": user, "cwd": folder, "stderr": subprocess.DEVNULL}
        create = [postgres_program("initdb"), "--username=airflow", "--encoding=UTF8", "--no-sync", "data"]
        subprocess.run(create, check=True, stdout=subprocess.DEVNULL, **how)
        command = [
            postgres_program("postgres"),
            "-D",
            "data",
            "-F",
            "-h",
            "127.0.0.1",
            "-p",
            str(port),
            "-k",
            "",
        ]
        ready = [postgres_program("pg_isready"), "--quiet", "--host=127.0.0.1", f"--port={port}"]
        with running(command, lambda: subprocess.run(ready, check=True), **how):
            yield f"postgresql://airflow@127.0.0.1:{port}/postgres"


@contextmanager
def git_daemon(folder):
    """Serves the repositories in a folder, and gives its port."""
    port = free_port()
    programs = subprocess.run(["git", "--exec-path"], capture_output=True, text=True).stdout.strip()
    command = [
        f"{programs}/git-daemon",
        "--export-all",
        f"--base-path={folder}",
        "--listen=127.0.0.1",
        f"--port={port}",
    ]
    with running(
        command, lambda: socket.create_connection(("127.0.0.1", port)).close(), stderr=subprocess.DEVNULL
    ):
        yield port
