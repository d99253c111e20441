"""A store on S3. Credentials, region and endpoint come from boto3's usual sources."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from tenacity import retry, retry_if_exception, stop_after_attempt, wait_random_exponential

from torchhound.errors import TorchhoundError
from torchhound.store.objects import MissingObjectError, reader


def _code(error: BaseException) -> str | None:
    return error.response["Error"].get("Code") if isinstance(error, ClientError) else None


class S3Store:
    def __init__(self, location: str) -> None:
        self.location = location.rstrip("/")
        self._bucket, _, prefix = self.location.removeprefix("s3://").partition("/")
        self._prefix = f"{prefix}/" if prefix else ""
        with self._errors(""):  # boto3's default session is not safe across threads
            self._client = boto3.Session().client("s3", config=Config(retries={"mode": "standard"}))

    def create(self, key: str, content: bytes | Path) -> bool:
        with self._errors(key):
            try:
                self._put_if_absent(key, content)
            except ClientError as error:
                if _code(error) == "PreconditionFailed":
                    return False
                raise
        return True

    def replace(self, key: str, content: bytes) -> None:
        with self._errors(key):
            self._client.put_object(Bucket=self._bucket, Key=self._prefix + key, Body=content)

    def read(self, key: str) -> bytes:
        with self._errors(key):
            return self._client.get_object(Bucket=self._bucket, Key=self._prefix + key)["Body"].read()

    def download(self, key: str, path: Path) -> None:
        with self._errors(key):
            self._client.download_file(self._bucket, self._prefix + key, str(path))

    def exists(self, key: str) -> bool:
        try:
            with self._errors(key):
                self._client.head_object(Bucket=self._bucket, Key=self._prefix + key)
        except MissingObjectError:
            return False
        return True

    def keys(self, prefix: str) -> list[str]:
        with self._errors(prefix):
            pages = self._client.get_paginator("list_objects_v2").paginate(
                Bucket=self._bucket, Prefix=self._prefix + prefix
            )
            found = [item["Key"] for page in pages for item in page.get("Contents", [])]
        return sorted(key.removeprefix(self._prefix) for key in found if not key.endswith("/"))

    # S3 answers 409 while another conditional write to the key is in flight, and asks for a retry.
    @retry(
        retry=retry_if_exception(lambda error: _code(error) == "ConditionalRequestConflict"),
        stop=stop_after_attempt(6),
        wait=wait_random_exponential(0.1),
        reraise=True,
    )
    def _put_if_absent(self, key: str, content: bytes | Path) -> None:
        with reader(content) as body:
            self._client.put_object(Bucket=self._bucket, Key=self._prefix + key, Body=body, IfNoneMatch="*")

    @contextmanager
    def _errors(self, key: str) -> Iterator[None]:
        try:
            yield
        except (BotoCoreError, ClientError) as error:
            if _code(error) in {"NoSuchKey", "404"}:
                raise MissingObjectError(self.location, key) from error
            raise TorchhoundError(f"Cannot use the store {self.location}: {error}") from error
