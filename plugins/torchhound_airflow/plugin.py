"""The entry point by which Airflow knows the package. Every Airflow process loads it: keep it light."""

import asyncio
import importlib
from base64 import b64encode
from pathlib import Path
from typing import Any

from airflow.plugins_manager import AirflowPlugin

from torchhound.base.threads import start_thread
from torchhound.pages.paths import ASSETS, NAME, OVERVIEW
from torchhound_airflow.links import PageLink
from torchhound_airflow.redirects import Redirects

# It is given inline. A route would need a login, and a failed load shows an error on each of Airflow's pages.
_BACKFILL_FORM = b64encode(Path(__file__).with_name("backfill_form.js").read_bytes()).decode()


class _Pages:
    """Imports the web app on its first request, and in a thread, since the server also answers tasks."""

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        web = await asyncio.to_thread(importlib.import_module, "torchhound_airflow.web")
        await web.app(scope, receive, send)


def _prepare_pages(app: Any) -> Any:
    """A middleware that adds nothing. Only the API server calls it, as it starts, so it loads the pages.

    That takes seconds, and runs in the background. If it fails, the first page meets the same error.
    """
    start_thread(lambda: importlib.import_module("torchhound_airflow.web").prepare())
    return app


class TorchhoundPlugin(AirflowPlugin):
    name = NAME
    fastapi_apps = [{"name": NAME, "app": _Pages(), "url_prefix": OVERVIEW.removesuffix("/")}]  # noqa: RUF012
    fastapi_root_middlewares = [  # noqa: RUF012
        {"name": NAME, "middleware": _prepare_pages},
        {"name": f"{NAME} redirects", "middleware": Redirects},
    ]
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
    react_apps = [  # noqa: RUF012
        {
            "name": f"{NAME}_backfill_form",
            "destination": "base",
            "bundle_url": f"data:text/javascript;base64,{_BACKFILL_FORM}",
        }
    ]
    global_operator_extra_links = [PageLink()]  # noqa: RUF012
