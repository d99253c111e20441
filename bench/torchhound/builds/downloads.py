"""HTTP, with the user's pip certificate and a few retries."""

import functools
import io
import logging
import ssl
from pathlib import Path
from typing import BinaryIO
from urllib.parse import unquote, urlsplit

import httpx
from tenacity import retry, retry_if_exception, stop_after_attempt, wait_exponential

from torchhound.base.addresses import encode_login, public_address
from torchhound.base.errors import TorchhoundError
from torchhound.builds.pip_settings import pip_settings

logging.getLogger("httpx").setLevel(logging.WARNING)  # it logs each address, password and all


def download(url: str, path: Path) -> None:
    with path.open("wb") as file:
        _fetch(url, file, "Cannot download the wheel")


def get_page(url: str) -> tuple[bytes, str]:
    """An index page, and the address that it came from after redirects."""
    page = io.BytesIO()
    address = _fetch(url, page, "Cannot reach the index")
    return page.getvalue(), address


def url_filename(url: str) -> str:
    return Path(unquote(urlsplit(public_address(url)).path)).name


def _fetch(url: str, sink: BinaryIO, failure: str) -> str:
    try:
        return _stream(url, sink)
    except httpx.HTTPStatusError as error:
        cause = f"HTTP {error.response.status_code} {error.response.reason_phrase}"
        raise TorchhoundError(f"{failure} {public_address(url)}: {cause}") from None
    except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
        raise TorchhoundError(f"{failure} {public_address(url)}: {error}") from None


@functools.cache
def _tls(certificate: str | None) -> ssl.SSLContext:
    """Loading the authorities takes longer than most requests."""
    return ssl.create_default_context(cafile=certificate) if certificate else httpx.create_ssl_context()


def _may_pass(error: BaseException) -> bool:
    if isinstance(error, httpx.HTTPStatusError):
        return error.response.is_server_error or error.response.status_code == httpx.codes.TOO_MANY_REQUESTS
    return isinstance(error, httpx.TransportError)


@retry(
    retry=retry_if_exception(_may_pass), stop=stop_after_attempt(3), wait=wait_exponential(0.3), reraise=True
)
def _stream(url: str, sink: BinaryIO) -> str:
    sink.seek(0)
    sink.truncate()
    with httpx.stream(
        "GET",
        encode_login(url),
        follow_redirects=True,
        timeout=httpx.Timeout(60, connect=10),
        verify=_tls(pip_settings().get("cert")),
        proxy=pip_settings().get("proxy"),
    ) as response:
        response.raise_for_status()
        sink.writelines(response.iter_bytes())
        return str(response.url)
