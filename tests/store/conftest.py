import os
import secrets
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import boto3
import httpx
import pytest
from moto.server import ThreadedMotoServer
from tenacity import Retrying, stop_after_delay, wait_fixed

from tests.conftest import TEST_VARIABLES
from torchhound.store import open_store


@pytest.fixture(scope="session")
def moto():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    program = shutil.which("minio") or shutil.which("minio", path=Path(sys.prefix, "tools", "bin"))
    if program is None:
        pytest.skip("there is no minio on PATH or in .venv/tools/bin; `make test-full` gets it by micromamba")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    folder = tmp_path_factory.mktemp("minio")
    variables = {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "MINIO_ROOT_USER": TEST_VARIABLES["AWS_ACCESS_KEY_ID"],
        "MINIO_ROOT_PASSWORD": TEST_VARIABLES["AWS_SECRET_ACCESS_KEY"],
        **dict.fromkeys(("MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"), "off"),
    }
    command = [program, "server", "--quiet", "--address", address, folder / "data"]
    with subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL) as process:
        try:
            wait = Retrying(stop=stop_after_delay(60), wait=wait_fixed(0.1))
            wait(lambda: httpx.get(f"http://{address}/minio/health/cluster").raise_for_status())
            yield f"http://{address}"
        finally:
            process.kill()


@pytest.fixture(params=["folder", "moto", pytest.param("minio", marks=pytest.mark.full)])
def store(request, tmp_path, monkeypatch):
    if request.param == "folder":
        return open_store(str(tmp_path / "store"))
    monkeypatch.setenv("AWS_ENDPOINT_URL", request.getfixturevalue(request.param))
    bucket = f"bucket-{secrets.token_hex(4)}"
    boto3.Session().client("s3").create_bucket(Bucket=bucket)
    return open_store(f"s3://{bucket}/some/prefix/")
