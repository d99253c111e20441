"""A store on S3. Credentials, region and endpoint come from boto3's usual sources."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import boto3
import botocore.session
from boto3.exceptions import Boto3Error
from boto3.s3.transfer import TransferConfig
from botocore.config import Config
from botocore.exceptions import (
    BotoCoreError,
    ClientError,
    IncompleteReadError,
    NoCredentialsError,
    ReadTimeoutError,
    ResponseStreamingError,
)
from botocore.parsers import ResponseParserError
from tenacity import (
    Retrying,
    retry,
    retry_if_exception,
    retry_if_exception_type,
    stop_after_attempt,
    wait_random_exponential,
)

from torchhound.store.objects import LAST_KEY, MissingObjectError, StoreError, reader
from torchhound.store.s3_outages import OutageRetries

# The classic transfer client uses our boto3 client, whose hook makes the upload conditional.
_IN_PARTS = TransferConfig(
    multipart_threshold=16 << 20, multipart_chunksize=16 << 20, preferred_transfer_client="classic"
)
_BROKEN_BODY = (ResponseStreamingError, IncompleteReadError, ReadTimeoutError)
_NOT_S3 = "the server's answer is not that of S3. Check the endpoint, and any proxy in front of it."
_FOR_JOBS = Config(retries={"mode": "standard"}, max_pool_connections=64)
# A page gives up after a few seconds. These settings soon end the requests that it leaves behind.
_FOR_PAGES = _FOR_JOBS.merge(
    Config(retries={"mode": "standard", "total_max_attempts": 2}, connect_timeout=5, read_timeout=5)
)


def _only_if_absent(params: dict[str, Any], **_: Any) -> None:
    params["IfNoneMatch"] = "*"


def _code(error: BaseException) -> str | None:
    return error.response["Error"].get("Code") if isinstance(error, ClientError) else None


def _new_session() -> boto3.Session:
    """boto3's default session is not safe across threads."""
    session = botocore.session.get_session()
    # Nothing here uses an object's time, and parsing it is most of the work of a listing.
    session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=str)
    return boto3.Session(botocore_session=session)


class S3Store:
    def __init__(self, location: str, outage_seconds: float = 0, is_for_pages: bool = False) -> None:
        self.location = location.rstrip("/")
        self._bucket, _, prefix = self.location.removeprefix("s3://").partition("/")
        self._prefix = f"{prefix}/" if prefix else ""
        try:
            session = _new_session()
            # A client never looks for credentials again, and a web server would keep it until it restarts.
            if is_for_pages and session.get_credentials() is None:
                raise NoCredentialsError
            self._client = session.client("s3", config=_FOR_PAGES if is_for_pages else _FOR_JOBS)
        except (BotoCoreError, ValueError) as error:  # ValueError is for an endpoint that is not a URL
            raise StoreError(self.location, error) from error
        events: Any = self._client.meta.events
        events.register("provide-client-params.s3.CompleteMultipartUpload", _only_if_absent)
        events.register_last("needs-retry.s3", OutageRetries(self.location, outage_seconds).delay)

    def create(self, key: str, content: bytes | Path) -> bool:
        writer = {"writer": uuid.uuid4().hex}
        # S3 answers 409 while another conditional write to the key is in flight, and asks for a retry.
        retrying = Retrying(
            retry=retry_if_exception(lambda error: _code(error) == "ConditionalRequestConflict"),
            stop=stop_after_attempt(6),
            wait=wait_random_exponential(0.1),
            reraise=True,
        )
        with self._errors(key):
            try:
                retrying(self._put_if_absent, key, content, writer)
            except ClientError as error:
                if _code(error) != "PreconditionFailed":
                    raise
                # If the response to our write was lost, the retry finds our own object under the key.
                had_conflict = retrying.statistics["attempt_number"] > 1
                return bool(had_conflict or error.response["ResponseMetadata"].get("RetryAttempts")) and (
                    self._client.head_object(Bucket=self._bucket, Key=self._prefix + key)["Metadata"]
                    == writer
                )
        return True

    def replace(self, key: str, content: bytes) -> None:
        with self._errors(key):
            self._client.put_object(Bucket=self._bucket, Key=self._prefix + key, Body=content)

    def delete(self, key: str) -> None:
        with self._errors(key):
            self._client.delete_object(Bucket=self._bucket, Key=self._prefix + key)

    def read(self, key: str) -> bytes:
        with self._reading(key):
            return self._get(key)

    def download(self, key: str, path: Path) -> None:
        with self._reading(key):
            self._client.download_file(self._bucket, self._prefix + key, str(path))

    def exists(self, key: str) -> bool:
        try:
            with self._reading(key):
                self._client.head_object(Bucket=self._bucket, Key=self._prefix + key)
        except MissingObjectError:
            return False
        return True

    def keys(self, prefix: str, after: str = "", before: str = LAST_KEY) -> list[str]:
        found: list[str] = []
        # S3 takes no upper bound, and would send a thousand keys. All wanted keys start as both bounds do.
        if (shared := os.path.commonprefix([after, before])).startswith(prefix):  # noqa: RUF071
            prefix = shared
        with self._errors(prefix):
            for page in self._pages(prefix, **{"StartAfter": self._prefix + after} if after else {}):
                found += (item["Key"].removeprefix(self._prefix) for item in page.get("Contents", []))
                if found and found[-1] >= before:
                    break
        return sorted(key for key in found if key < before and not key.endswith("/"))

    def folders(self, folder: str) -> list[str]:
        with self._errors(folder):
            pages = self._pages(folder, Delimiter="/")
            found = [item["Prefix"] for page in pages for item in page.get("CommonPrefixes", [])]
        return sorted(name.split("/")[-2] for name in found)

    def _pages(self, prefix: str, **how: str) -> Iterator[Any]:
        paginator: Any = self._client.get_paginator("list_objects_v2")
        for page in paginator.paginate(Bucket=self._bucket, Prefix=self._prefix + prefix, **how):
            if "IsTruncated" not in page:  # boto3 would read a proxy's web page as an empty bucket
                raise StoreError(self.location, _NOT_S3)
            yield page

    # boto3 retries a request, but not a response whose body breaks off.
    @retry(retry=retry_if_exception_type(_BROKEN_BODY), stop=stop_after_attempt(3), reraise=True)
    def _get(self, key: str) -> bytes:
        return self._client.get_object(Bucket=self._bucket, Key=self._prefix + key)["Body"].read()

    def _put_if_absent(self, key: str, content: bytes | Path, metadata: dict[str, str]) -> None:
        bucket, key = self._bucket, self._prefix + key
        with reader(content) as body:
            if isinstance(content, Path) and content.stat().st_size >= _IN_PARTS.multipart_threshold:
                self._client.upload_fileobj(body, bucket, key, {"Metadata": metadata}, Config=_IN_PARTS)
            else:
                self._client.put_object(Bucket=bucket, Key=key, Body=body, Metadata=metadata, IfNoneMatch="*")

    @contextmanager
    def _reading(self, key: str) -> Iterator[None]:
        """To those who may list only part of a bucket, AWS answers 403 for a missing key. So list the key."""
        with self._errors(key):
            try:
                yield
            except ClientError as error:
                if _code(error) in {"AccessDenied", "403"} and key not in self.keys(key):
                    raise MissingObjectError(self.location, key) from error
                raise

    @contextmanager
    def _errors(self, key: str) -> Iterator[None]:
        try:
            yield
        except (Boto3Error, BotoCoreError, ClientError) as error:
            if _code(error) in {"NoSuchKey", "404"}:
                raise MissingObjectError(self.location, key) from error
            raise StoreError(self.location, error) from error
        except ResponseParserError as error:
            raise StoreError(self.location, _NOT_S3) from error
