"""Comments that are written once, and from then on edited in place."""

import logging

from torchhound.base.errors import TorchhoundError
from torchhound.notify.github.bodies import LIMIT, fit
from torchhound.notify.github.client import Client, connect
from torchhound.report.document import Document
from torchhound.report.markdown import as_markdown
from torchhound.settings.github import GitHub

log = logging.getLogger(__name__)


def comment_on_pull_request(settings: GitHub, token: str | None, number: int, document: Document) -> None:
    """Post or edit our one comment there. The document may hold untrusted text."""
    if settings.repo is None:
        return
    if number < 1:
        raise TorchhoundError(f"{number} is not the number of a pull request.")
    with connect(settings, token) as client:
        log.info("Commenting on pull request %d as %s", number, client.account)
        # Issues and pull requests share their numbers. This request fails if the number is an issue's.
        pull_request = client.call("GET", f"{client.repo_url}/pulls/{number}")
        put_comment(client, pull_request["comments_url"], "comparison", document)


def put_comment(client: Client, url: str, name: str, document: Document) -> None:
    """Create or edit the comment of this name among those at `url`, and delete any duplicates of it."""
    marker = f"<!-- torchhound {name} -->"
    body = f"{marker}\n\n{fit(as_markdown(document), LIMIT - len(marker) - 2)}"
    oldest, *duplicates = client.find_or_create(url, {"body": body}, lambda: client.ours(url, marker))
    if not client.wrote(oldest):  # we look only for our account's comments, so we would never find it
        client.call("DELETE", oldest["url"])
        login = oldest["user"]["login"]
        raise TorchhoundError(f"The token writes as {login}, but github.account is {client.account}.")
    if oldest["body"] != body:
        client.call("PATCH", oldest["url"], {"body": body})
    for duplicate in duplicates:
        client.call_unless_gone("DELETE", duplicate["url"])  # the other writer may have deleted it first
