"""Serves the pages behind Airflow's login. Airflow does not protect a plugin's app, so this one checks."""

import datetime as dt
import gc
import importlib
from functools import cache
from typing import Annotated
from urllib.parse import urlsplit

from airflow.api_fastapi.core_api.security import requires_access_dag
from fastapi import Depends, FastAPI, HTTPException, Query, Request, Response, status
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse

from torchhound.base.errors import TorchhoundError
from torchhound.base.names import NIGHTLY
from torchhound.builds.workspace import Workspace
from torchhound.pages.failures import failure_page
from torchhound.pages.paths import NoPageError
from torchhound.pages.rendering import ASSETS, asset, compile_templates
from torchhound.pages.site import Site, error_page
from torchhound.settings.loading import load_settings
from torchhound.store import open_store_for_pages
from torchhound.store.verdicts import WINDOW
from torchhound_airflow.dag_access import DagAccess
from torchhound_airflow.incident_routes import incident_routes
from torchhound_airflow.links import airflow_url
from torchhound_airflow.login import login_page, needs_login
from torchhound_airflow.page_threads import uses_store

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "form-action 'self'; frame-ancestors 'self'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "private, no-cache",
}

_check_reading = requires_access_dag("GET", param_dag_id=NIGHTLY)

app = FastAPI(openapi_url=None, dependencies=[Depends(_check_reading)])


@cache
def _workspace() -> Workspace:
    """A page reports an outage of the store at once, where a job would wait for its end."""
    settings = load_settings()
    return Workspace(settings, store=open_store_for_pages(settings.store_location))


def prepare() -> None:
    """Does the slow work that the first page would otherwise wait for."""
    compile_templates()
    for library in ("pandas", "ruptures"):  # the engine imports these only when it first needs them
        importlib.import_module(library)
    # With all these modules to walk, a full garbage collection would be slow and rare, and the tables of past
    # pages would pile up. Collecting once makes Python schedule the next ones by what is not frozen.
    gc.freeze()
    gc.collect()
    # The first page opens the store, and sets up what Arrow, boto3 and pydantic load on first use.
    Site(_workspace(), dt.datetime.now(dt.UTC).date()).page("")


def _check_origin(request: Request) -> None:
    """Refuses a form on another site, to which a browser would attach the login cookie too."""
    if site := request.headers.get("sec-fetch-site"):
        is_ours = site == "same-origin"
    else:  # browsers send that header only over HTTPS and to loopback
        hosts = {request.url.netloc, urlsplit(airflow_url()).netloc} - {""}
        is_ours = "origin" not in request.headers or request.headers["origin"].partition("://")[2] in hosts
    if not is_ours:
        raise HTTPException(status.HTTP_403_FORBIDDEN, "This form was sent from another site.")


def _html(page: str, code: int = status.HTTP_200_OK) -> Response:
    return HTMLResponse(page.encode(errors="replace"), code, _HEADERS)


# Before the route for pages, which matches every path.
app.include_router(incident_routes(_workspace, _html, _check_origin))


@app.get("/assets/{name}")
def get_asset(name: str) -> Response:
    if name not in ASSETS:
        raise NoPageError(f"There is no file {name}.")
    return Response(asset(name), media_type=ASSETS[name], headers=_HEADERS)


@app.get("/{path:path}")
@uses_store
def get_page(
    path: str,
    dags: Annotated[DagAccess, Depends()],
    q: str = "",
    days: Annotated[int, Query(ge=1)] = WINDOW.days,
) -> Response:
    site = Site(_workspace(), dt.datetime.now(dt.UTC).date(), dags.may_edit(NIGHTLY), dags=dags)
    return _html(site.page(path, q, days))


@app.exception_handler(HTTPException)
def _refused(request: Request, error: HTTPException) -> Response:
    if needs_login(error):
        return login_page(request)
    return _error(request, str(error.detail), error.status_code)


@app.exception_handler(RequestValidationError)
def _invalid(request: Request, error: RequestValidationError) -> Response:
    first = error.errors()[0]
    message = f"Bad {first['loc'][-1]} in the request: {first['msg']}."
    return _error(request, message, status.HTTP_400_BAD_REQUEST)


@app.exception_handler(TorchhoundError)
@app.exception_handler(Exception)  # this one is raised again afterwards, so the server logs its traceback
def _failed(request: Request, error: Exception) -> Response:
    code, page = failure_page(_path(request), error)
    return _html(page, code)


def _error(request: Request, message: str, code: int) -> Response:
    return _html(error_page(_path(request), message, code), code)


def _path(request: Request) -> str:
    return str(request.scope["path"].removeprefix(f"{request.scope['root_path']}/"))
