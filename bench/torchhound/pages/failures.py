"""The page that is shown in place of one that failed, and its HTTP status."""

from http import HTTPStatus

from torchhound.base.errors import TorchhoundError
from torchhound.pages.paths import DamagedPageError, NoPageError
from torchhound.pages.site import error_page
from torchhound.store.objects import StoreError, UnreadableObjectError
from torchhound.store.time_limit import StoreTimeoutError

_STORE_ADVICE = (
    "Reload this page to try again. If you sent a form, check then whether your change was saved. "
    "To test the store, run `torchhound doctor` where Airflow's API server runs."
)


def failure_page(path: str, error: Exception) -> tuple[HTTPStatus, str]:
    message, title, advice = str(error), "", ""
    match error:
        case StoreTimeoutError():
            status, title, advice = HTTPStatus.GATEWAY_TIMEOUT, "The store does not answer", _STORE_ADVICE
        case StoreError():
            status, title, advice = HTTPStatus.SERVICE_UNAVAILABLE, "The store cannot be used", _STORE_ADVICE
        case DamagedPageError() | UnreadableObjectError():
            status, title = HTTPStatus.INTERNAL_SERVER_ERROR, "Some stored data cannot be read"
        case NoPageError():
            status = HTTPStatus.NOT_FOUND
        case TorchhoundError():
            status = HTTPStatus.SERVICE_UNAVAILABLE
        case _:
            status, title = HTTPStatus.INTERNAL_SERVER_ERROR, "This page failed"
            message = f"torchhound met an unexpected {type(error).__name__}."
            advice = "The log of Airflow's API server has the traceback."
    return status, error_page(path, message, status, title, advice)
