"""The routes behind an incident's page: its forms and its downloads."""

import datetime as dt
import shutil
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Depends, Form, HTTPException, Request, Response, status
from fastapi.responses import FileResponse, RedirectResponse
from starlette.background import BackgroundTask

from torchhound.base.names import NIGHTLY
from torchhound.builds.workspace import Workspace
from torchhound.incidents.decisions import ClosedError
from torchhound.incidents.model import IncidentError
from torchhound.pages.downloads import write_download
from torchhound.pages.forms import DAG_OF_ACTION, IncidentForm, Refusal, submit
from torchhound.pages.incidents import named_incident
from torchhound.pages.site import Site
from torchhound.store.snapshot import Snapshot
from torchhound_airflow.dag_access import DagAccess
from torchhound_airflow.page_threads import uses_store

_DOWNLOAD_HEADERS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "private, no-cache"}


def incident_routes(
    workspace: Callable[[], Workspace],
    html: Callable[[str, int], Response],
    check_origin: Callable[[Request], None],
) -> APIRouter:
    """The app that includes them has already checked that the user may read the pages."""
    router = APIRouter()

    @router.post("/incidents/{incident_id}", dependencies=[Depends(check_origin)])
    @uses_store
    def act(
        incident_id: str, form: Annotated[IncidentForm, Form()], dags: Annotated[DagAccess, Depends()]
    ) -> Response:
        _check_right(form, dags)
        store = workspace().store
        try:
            incident = named_incident(Snapshot(store), incident_id)
            submit(store, incident, form, dags.user.get_name(), dags)
        except IncidentError as error:
            today, refusal = dt.datetime.now(dt.UTC).date(), Refusal(form, str(error))
            site = Site(workspace(), today, dags.may_edit(NIGHTLY), dags=dags, refusal=refusal)
            code = status.HTTP_409_CONFLICT if isinstance(error, ClosedError) else status.HTTP_400_BAD_REQUEST
            return html(site.page(f"incidents/{incident_id}"), code)
        return RedirectResponse(incident.id, status.HTTP_303_SEE_OTHER)  # so that a reload sends nothing

    @router.get("/downloads/{path:path}")
    @uses_store
    def download(path: str) -> Response:
        with ExitStack() as on_failure:
            on_failure.callback(shutil.rmtree, folder := tempfile.mkdtemp(prefix="torchhound-download-"))
            write_download(workspace().store, path, file := Path(folder, "file"))
            after_sending = BackgroundTask(on_failure.pop_all().close)
        return FileResponse(
            file, headers=_DOWNLOAD_HEADERS, filename=Path(path).name, background=after_sending
        )

    return router


def _check_right(form: IncidentForm, dags: DagAccess) -> None:
    dag_id = DAG_OF_ACTION.get(form.do)
    if not (dags.may_trigger(dag_id) if dag_id else dags.may_edit(NIGHTLY)):
        right = f"trigger the DAG {dag_id}" if dag_id else f"edit the DAG {NIGHTLY}"
        raise HTTPException(status.HTTP_403_FORBIDDEN, f"To {form.do} here, you need the right to {right}.")
