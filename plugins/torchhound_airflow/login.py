"""The page that takes a user through Airflow's login, and back to the page that they were on."""

import hashlib
from base64 import b64encode
from contextlib import suppress
from urllib.parse import quote, urlsplit

from fastapi import HTTPException, Request, Response, status
from fastapi.responses import HTMLResponse
from markupsafe import Markup

from torchhound.pages.paths import OVERVIEW
from torchhound.pages.rendering import asset, render
from torchhound_airflow.links import page_url

# The script is inline, because loading a file needs a login too.
_SCRIPT = asset("login.js")
_HASH = b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()
_HEADERS = {
    "Content-Security-Policy": f"default-src 'none'; script-src 'sha256-{_HASH}'; frame-ancestors 'self'; "
    "base-uri 'none'",
    "Cache-Control": "no-store",
}


def needs_login(error: HTTPException) -> bool:
    """The same test as Airflow's UI. A token is invalid after a logout, or once the signing key changes."""
    return error.status_code == status.HTTP_401_UNAUTHORIZED or error.detail == "Invalid JWT token"


def login_page(request: Request) -> Response:
    page = render("login", url=page_url(_path_to_return_to(request)), script=Markup(_SCRIPT))
    return HTMLResponse(page, status.HTTP_401_UNAUTHORIZED, _HEADERS)


def _path_to_return_to(request: Request) -> str:
    """The page that was requested, or for a form, the page that it was on."""
    root = f"{request.scope['root_path']}/"  # the overview's path, with Airflow's prefix
    path, query = quote(request.scope["path"]), request.url.query
    if request.method == "POST":
        with suppress(ValueError):
            if (referer := urlsplit(request.headers.get("referer", ""))).path.startswith(root):
                path, query = referer.path, referer.query
    return OVERVIEW + path.removeprefix(root) + (f"?{query}" if query else "")
