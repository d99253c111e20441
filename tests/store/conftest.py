import secrets

import boto3
import pytest
from moto.server import ThreadedMotoServer

from tests import programs
from torchhound.store import open_store


@pytest.fixture(scope="session")
def moto():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    with programs.minio(tmp_path_factory.mktemp("minio")) as port:
        yield f"http://127.0.0.1:{port}"


@pytest.fixture(params=["folder", "moto", pytest.param("minio", marks=pytest.mark.full)])
def store(request, tmp_path, monkeypatch):
    if request.param == "folder":
        return open_store(str(tmp_path / "store"))
    monkeypatch.setenv("AWS_ENDPOINT_URL", request.getfixturevalue(request.param))
    bucket = f"bucket-{secrets.token_hex(4)}"
    boto3.Session().client("s3").create_bucket(Bucket=bucket)
    return open_store(f"s3://{bucket}/some/prefix/")
