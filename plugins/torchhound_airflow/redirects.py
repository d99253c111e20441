"""Redirects addresses that are meant for the pages, but would get a 404 from Airflow's UI.

Every Airflow process loads this, so the web server's modules are imported only when a request needs them.
"""

import asyncio
from typing import Any
from urllib.parse import quote

from torchhound.pages.paths import FRAME, OVERVIEW


class Redirects:
    """An ASGI middleware around Airflow's API server. It grants nothing: the pages check the user."""

    def __init__(self, app: Any) -> None:
        self._app = app

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        app = self._app
        if scope["type"] == "http" and scope["method"] == "GET" and (path := await _better_path(scope)):
            from starlette.responses import RedirectResponse

            query = scope["query_string"].decode("latin-1")
            app = RedirectResponse(quote(scope["root_path"] + path) + (f"?{query}" if query else ""))
        await app(scope, receive, send)


async def _better_path(scope: Any) -> str | None:
    """Where to redirect the request, under Airflow's base URL. None leaves the request alone."""
    prefix: str = scope["root_path"]
    path: str = scope["path"].removeprefix(prefix)
    if f"{path}/".startswith(OVERVIEW):
        page = OVERVIEW + path[len(OVERVIEW) :].rstrip("/")
        return None if page == path else page
    if f"{path}/".startswith(f"{FRAME}/") and await _may_not_see_plugins(scope):
        page = path.removeprefix(FRAME).removeprefix(prefix)
        return page if page.startswith(OVERVIEW) else OVERVIEW
    return None


async def _may_not_see_plugins(scope: Any) -> bool:
    """Airflow's UI frames a page only for users who may list plugins. FAB's Viewer and User may not."""
    from airflow.api_fastapi.auth.managers.models.resource_details import AccessView
    from airflow.api_fastapi.core_api.security import get_user
    from fastapi import HTTPException, Request

    request = Request(scope)
    try:
        user = await get_user(request, None, None)
    except HTTPException:
        return False  # Airflow's UI asks for a login, and then requests this address again
    is_authorized = request.app.state.auth_manager.is_authorized_view
    return not await asyncio.to_thread(is_authorized, access_view=AccessView.PLUGINS, user=user)
