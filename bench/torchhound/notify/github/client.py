"""A client for GitHub's REST API. It follows pages, obeys rate limits and retries unanswered requests."""

import logging
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from email.utils import parsedate_to_datetime
from functools import cached_property
from itertools import count
from typing import Any

import httpx

from torchhound.base.errors import TorchhoundError
from torchhound.base.secrets import MASK, scrub
from torchhound.notify.github.apps import RENEWAL_SECONDS, is_private_key, signed_claim
from torchhound.settings.github import GitHub

log = logging.getLogger(__name__)

Item = dict[str, Any]

TIMEOUT_SECONDS = 30
_HEADERS = {
    "Accept": "application/vnd.github+json",
    "X-GitHub-Api-Version": "2022-11-28",
    "User-Agent": "torchhound",
}
_TRIES = 4
_FIRST_RETRY_SECONDS = 5
# GitHub's docs ask for these two.
_SECONDS_BETWEEN_WRITES = 1
_SECONDARY_LIMIT_SECONDS = 60


class RefusedError(TorchhoundError):
    """GitHub refused one request. Others may still succeed."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class UnavailableError(TorchhoundError):
    """No request will succeed for now."""


class _NoAnswerError(UnavailableError):
    """The request may or may not have been carried out."""


def checked_token(settings: GitHub, token: str | None) -> str:
    """Refuses a token that is not valid in a header, since the error from httpx would quote it."""
    token = (token or "").strip()
    if not token:
        raise TorchhoundError(
            f"github.repo is {settings.repo}, but no token is in GITHUB_TOKEN or an Airflow connection."
        )
    if is_private_key(token) != bool(settings.app_id):
        raise TorchhoundError("Give GitHub either a token, or an app's private key with github.app_id.")
    if not (settings.app_id or re.fullmatch(r"[!-~]+", token)):
        raise TorchhoundError("The GitHub token holds a space, or another character that no token has.")
    return token


@contextmanager
def connect(settings: GitHub, token: str | None) -> Iterator["Client"]:
    with httpx.Client(headers=_HEADERS, timeout=TIMEOUT_SECONDS, follow_redirects=True) as http:
        yield Client(settings, checked_token(settings, token), http)


class Client:
    """Sends one request at a time, and none after `github.max_minutes` have passed."""

    def __init__(self, settings: GitHub, token: str, http: httpx.Client) -> None:
        self.settings = settings
        self._token = self._private_key = token
        self._http = http
        http.event_hooks["request"].append(self._check_host)
        self._deadline = time.monotonic() + 60 * settings.max_minutes
        self._limit_ends = self._next_write = self._renewal = 0.0

    @cached_property
    def repo_url(self) -> str:
        """It comes from GitHub, so it is right even after the repository is renamed."""
        return str(self.call("GET", f"{self.settings.api_url}/repos/{self.settings.repo}")["url"])

    @cached_property
    def account(self) -> str:
        if self.settings.app_id:
            self._renew_token()
            return f"{self._app_name}[bot]"
        try:
            return self.settings.account or str(self.call("GET", f"{self.settings.api_url}/user")["login"])
        except RefusedError as error:
            if error.status != httpx.codes.FORBIDDEN:
                raise
            raise UnavailableError(f"{error} With an app's token, set github.account to NAME[bot].") from None

    def call(self, method: str, url: str, body: Item | None = None) -> Any:
        """For a request that does no harm when it is repeated."""
        return _json(self._repeat(method, url, body))

    def call_unless_gone(self, method: str, url: str) -> Any:
        """None if the issue or comment was deleted, or moved to a repository that the token cannot read."""
        try:
            return self.call(method, url)
        except RefusedError as error:
            if error.status not in (httpx.codes.NOT_FOUND, httpx.codes.GONE):
                raise
            return None

    def wrote(self, item: Item) -> bool:
        return item["user"] is not None and str(item["user"]["login"]).lower() == self.account.lower()

    def ours(self, url: str, marker: str, **query: str) -> list[Item]:
        """The issues or comments of a listing that our account wrote, and that have this line."""
        items = self.listing(url, **query)
        return [
            item for item in items if self.wrote(item) and marker in (item.get("body") or "").splitlines()
        ]

    def listing(self, url: str, **query: str) -> Iterator[Item]:
        page: str | None = str(httpx.URL(url, params={"per_page": 100, **query}))
        while page:
            response = self._repeat("GET", page)
            yield from _json(response)
            page = response.links.get("next", {}).get("url")

    def find_or_create(self, url: str, body: Item, find: Callable[[], list[Item]]) -> list[Item]:
        """Posts `body` unless `find` finds it. Returns all found, oldest first: a race leaves several."""
        found = find()
        for attempt in count(1):
            if found:
                break
            try:
                found = [_json(self._send("POST", url, body))]
            except _NoAnswerError as error:
                self._back_off(error, attempt)
            found += find()
        return sorted({item["id"]: item for item in found}.values(), key=lambda item: item["id"])

    def _repeat(self, method: str, url: str, body: Item | None = None) -> httpx.Response:
        attempts = count(1)
        while True:
            try:
                return self._send(method, url, body)
            except _NoAnswerError as error:
                self._back_off(error, next(attempts))

    def _back_off(self, error: _NoAnswerError, attempt: int) -> None:
        if attempt == _TRIES:
            raise UnavailableError(str(error)) from None
        self._wait(_FIRST_RETRY_SECONDS * 2 ** (attempt - 1), str(error))

    def _send(self, method: str, url: str, body: Item | None) -> httpx.Response:
        """Repeats a request only if a rate limit refused it, since GitHub has then not carried it out."""
        what = f"{method} {url.partition('?')[0]}"
        for attempt in count():
            self._wait(self._limit_ends - time.monotonic(), "GitHub's rate limit is reached.")
            if method != "GET":
                time.sleep(max(self._next_write - time.monotonic(), 0))
            if time.monotonic() > self._deadline:
                raise UnavailableError("The update of GitHub took longer than github.max_minutes.")
            self._renew_token()
            authorization = {"Authorization": f"Bearer {self._token}"}
            try:
                response = self._http.request(method, url, json=body, headers=authorization)
            except httpx.HTTPError as error:
                raise _NoAnswerError(f"No answer to {what}: {error or type(error).__name__}.") from None
            if method != "GET":
                self._next_write = time.monotonic() + _SECONDS_BETWEEN_WRITES
            self._limit_ends = time.monotonic() + _pause(response, attempt)
            if not _is_limited(response):
                break
        if response.is_success:
            return response
        said = f"GitHub answered {what} with {response.status_code}: {_error_message(response, self._token)}."
        if response.is_server_error:
            raise _NoAnswerError(said)
        if response.status_code == httpx.codes.UNAUTHORIZED:
            raise UnavailableError(f"{said} The token is wrong, or has expired.")
        raise RefusedError(said, response.status_code)

    def _renew_token(self) -> None:
        """An app has no lasting token. It gets one with its private key, and another before that expires."""
        if not self.settings.app_id or time.monotonic() < self._renewal:
            return
        self._renewal = time.monotonic() + RENEWAL_SECONDS
        self._token = signed_claim(self.settings.app_id, self._private_key)
        try:
            installation = self.call(
                "GET", f"{self.settings.api_url}/repos/{self.settings.repo}/installation"
            )
            self._token = self.call("POST", installation["access_tokens_url"])["token"]
        except RefusedError as error:
            raise UnavailableError(f"{error} Is the app installed on {self.settings.repo}?") from None
        self._app_name = installation["app_slug"]

    def _wait(self, seconds: float, cause: str) -> None:
        if seconds <= 0:
            return
        if time.monotonic() + seconds > self._deadline:
            raise UnavailableError(f"{cause} A wait of {seconds:.0f} s would pass github.max_minutes.")
        log.warning("%s Waiting %.0f s.", cause, seconds)
        time.sleep(seconds)

    def _check_host(self, request: httpx.Request) -> None:
        """Most addresses come from GitHub's answers. The token must go to no host but `github.api_url`."""
        api = httpx.URL(self.settings.api_url)
        if (request.url.scheme, request.url.netloc) != (api.scheme, api.netloc):
            elsewhere = f"{request.url.scheme}://{request.url.netloc.decode()}"
            raise UnavailableError(f"GitHub points to {elsewhere}, but github.api_url is {api}.")


def _is_limited(response: httpx.Response) -> bool:
    return response.status_code == httpx.codes.TOO_MANY_REQUESTS or (
        response.status_code == httpx.codes.FORBIDDEN
        and ("retry-after" in response.headers or "rate limit" in response.text.lower())
    )


def _pause(response: httpx.Response, attempt: int) -> float:
    """How many seconds to wait before the next request."""
    headers = response.headers
    if headers.get("retry-after", "").isdecimal():
        return max(int(headers["retry-after"]), 2.0**attempt)
    if headers.get("x-ratelimit-remaining") == "0":
        now = parsedate_to_datetime(headers["date"]).timestamp()  # our clock may differ from GitHub's
        return max(int(headers["x-ratelimit-reset"]) - now + 1, 2.0**attempt)
    return _SECONDARY_LIMIT_SECONDS * 2.0**attempt if _is_limited(response) else 0


def _json(response: httpx.Response) -> Any:
    try:
        return None if response.status_code == httpx.codes.NO_CONTENT else response.json()
    except ValueError:
        raise UnavailableError(f"{response.url.host} answers with no JSON. Check github.api_url.") from None


def _error_message(response: httpx.Response, token: str) -> str:
    try:
        body = response.json()
        said = " ".join(map(str, (body["message"], *body.get("errors", ()))))
    except (ValueError, KeyError, TypeError):
        said = response.reason_phrase
    return " ".join(scrub(said.replace(token, MASK)).split())[:300].rstrip(".")
