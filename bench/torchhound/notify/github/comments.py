"""Comments that are written once, and from then on edited in place."""

import logging

import httpx

from torchhound.base.errors import TorchhoundError
from torchhound.notify.github.bodies import LIMIT, fit, inert
from torchhound.notify.github.client import Client, RefusedError, connect
from torchhound.settings.github import GitHub

log = logging.getLogger(__name__)


def comment_on_pull_request(settings: GitHub, token: str | None, number: int, markdown: str) -> None:
    """Make this the text of our one comment there. It may be untrusted: it will ping and link nothing."""
    if settings.repo is None:
        return
    if number < 1:
        raise TorchhoundError(f"{number} is not the number of a pull request.")
    with connect(settings, token) as client:
        log.info("Commenting on pull request %d as %s", number, client.account)
        # Issues are numbered along with pull requests, and only this address tells them apart.
        pull_request = client.call("GET", f"{client.repo_url}/pulls/{number}")
        put_comment(client, pull_request["comments_url"], "comparison", markdown)


def put_comment(client: Client, url: str, name: str, markdown: str) -> None:
    """Leave exactly one comment of this name in the listing at `url`."""
    marker = f"<!-- torchhound {name} -->"
    body = f"{marker}\n\n{fit(inert(markdown), LIMIT - len(marker) - 2)}"
    oldest, *doubles = client.find_or_create(url, {"body": body}, lambda: client.ours(url, marker))
    if not client.wrote(oldest):  # it would never be found again
        client.call("DELETE", oldest["url"])
        login = oldest["user"]["login"]
        raise TorchhoundError(f"The token writes as {login}, but github.account is {client.account}.")
    if oldest["body"] != body:
        client.call("PATCH", oldest["url"], {"body": body})
    for double in doubles:
        try:
            client.call("DELETE", double["url"])
        except RefusedError as error:
            if error.status != httpx.codes.NOT_FOUND:  # the other writer deleted it first
                raise
