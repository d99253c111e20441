"""What only S3 can do wrong, on a real server."""

import os
import secrets
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import boto3
import pytest

from tests.relay import relay
from torchhound.store import open_store

pytestmark = pytest.mark.full


@pytest.fixture
def network(minio, monkeypatch):
    with relay(urlsplit(minio).port) as network:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{network.address}")
        yield network


@pytest.fixture
def bucket(network):
    name = f"bucket-{secrets.token_hex(4)}"
    boto3.Session().client("s3").create_bucket(Bucket=name)
    return name


def spoil_once(network, is_the_one, keep):
    """Returns a list that gets the chunk."""
    spoilt = []

    def answer(chunk):
        if spoilt or not is_the_one(chunk):
            return chunk
        spoilt.append(chunk)
        return chunk[:keep]

    network.answer = answer
    return spoilt


def test_a_wheel_goes_in_parts_and_only_the_first_writer_wins(bucket, tmp_path):
    store, client = open_store(f"s3://{bucket}"), boto3.Session().client("s3")
    files = [tmp_path / name for name in "abc"]
    for file in files:
        file.write_bytes(os.urandom(17 << 20))

    with ThreadPoolExecutor() as pool:
        won = list(pool.map(lambda file: store.create("wheel", file), files[:2]))

    assert sorted(won) == [False, True]
    assert not store.create("wheel", files[2])
    assert store.read("wheel") == files[won.index(True)].read_bytes()
    assert client.head_object(Bucket=bucket, Key="wheel")["ETag"].endswith('-2"')
    assert not client.list_multipart_uploads(Bucket=bucket, Prefix="wheel").get("Uploads")


@pytest.mark.parametrize("is_taken", [False, True])
def test_a_write_whose_answer_is_lost_still_knows_whether_it_won(network, bucket, is_taken):
    store = open_store(f"s3://{bucket}")
    if is_taken:
        store.create("claim", b"theirs")
    spoilt = spoil_once(network, lambda chunk: b"HTTP/1.1 200" in chunk or b"HTTP/1.1 412" in chunk, keep=0)

    assert store.create("claim", b"ours") is not is_taken
    assert spoilt


def test_a_body_that_breaks_off_is_read_again(network, bucket):
    store, content = open_store(f"s3://{bucket}"), b"x" * (1 << 20)
    store.create("large", content)
    spoilt = spoil_once(network, lambda chunk: chunk.endswith(b"xx"), keep=-1)

    assert store.read("large") == content
    assert spoilt
