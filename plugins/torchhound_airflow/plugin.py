"""The entry point by which Airflow knows the package. Every Airflow process loads it: keep it light."""

import asyncio
import importlib
from typing import Any

from airflow.plugins_manager import AirflowPlugin

from torchhound.pages.paths import ASSETS, NAME, OVERVIEW
from torchhound_airflow.links import PageLink


class _Pages:
    """Imports the web app on its first request, and in a thread, since the server also answers tasks."""

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        web = await asyncio.to_thread(importlib.import_module, "torchhound_airflow.web")
        await web.app(scope, receive, send)


class TorchhoundPlugin(AirflowPlugin):
    name = NAME
    fastapi_apps = [{"name": NAME, "app": _Pages(), "url_prefix": OVERVIEW.removesuffix("/")}]  # noqa: RUF012
    external_views = [  # noqa: RUF012
        {
            "name": NAME,
            "url_route": NAME,
            "destination": "nav",
            "nav_top_level": True,
            # Relative, so that they follow a prefix in Airflow's address.
            "href": f".{OVERVIEW}",
            "icon": f".{ASSETS}icon.svg",
        }
    ]
    global_operator_extra_links = [PageLink()]  # noqa: RUF012
