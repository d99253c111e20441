"""HTTP downloads, with the certificate and proxy of the user's pip, and a few retries."""

import functools
import io
import logging
import ssl
from pathlib import Path
from typing import BinaryIO
from urllib.parse import unquote, urlsplit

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
    import httpx  # slow to import, and most jobs download nothing
    from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_exponential

    def is_temporary(error: BaseException) -> bool:
        status = error.response.status_code if isinstance(error, httpx.HTTPStatusError) else 0
        return isinstance(error, httpx.TransportError) or status == 429 or status >= 500

    def get() -> str:
        sink.seek(0)
        sink.truncate()
        timeout, proxy = httpx.Timeout(60, connect=10), pip_settings().get("proxy")
        tls = _tls(pip_settings().get("cert"))
        with httpx.stream(
            "GET", encode_login(url), follow_redirects=True, timeout=timeout, verify=tls, proxy=proxy
        ) as response:
            sink.writelines(response.raise_for_status().iter_bytes())
            return str(response.url)

    retries = Retrying(
        stop=stop_after_attempt(3),
        wait=wait_exponential(0.3),
        retry=retry_if_exception(is_temporary),
        reraise=True,
    )
    try:
        return retries(get)
    except httpx.HTTPStatusError as error:
        cause = f"HTTP {error.response.status_code} {error.response.reason_phrase}"
    except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
        cause = str(error)
    raise TorchhoundError(f"{failure} {public_address(url)}: {cause}")


@functools.cache  # loading the certificate authorities takes longer than most requests
def _tls(certificate: str | None) -> ssl.SSLContext:
    import httpx

    return ssl.create_default_context(cafile=certificate) if certificate else httpx.create_ssl_context()
