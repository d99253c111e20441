"""Ends the log of a failed or skipped task with its reason, as one sentence that needs no click to read.

By itself, Airflow shows a failure as an open traceback, and puts a skip's reason in a collapsed group.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from airflow.sdk import ExceptionRetryPolicy, RetryAction, RetryRule
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException, DagRunTriggerException

from torchhound.base.errors import InputError, TorchhoundError
from torchhound.base.secrets import scrub

log = logging.getLogger(__name__)

NO_RETRY_OF_BAD_INPUT = ExceptionRetryPolicy(rules=[RetryRule(InputError, RetryAction.FAIL)])


@contextmanager
def logging_reason() -> Iterator[None]:
    """Put this on every task, as a decorator below `@task` or around the body of an operator's `execute`."""
    try:
        yield
    except DagRunTriggerException:  # no failure: this is how an operator asks Airflow to start a run
        raise
    except AirflowSkipException as reason:
        log.warning("Skipped: %s", reason)
        raise
    except Exception as error:
        log.error("%s", _sentence(error))
        log.info("::group::Traceback")  # Airflow logs it next, and shows the group collapsed
        raise


def _sentence(error: Exception) -> str:
    if isinstance(error, TorchhoundError | AirflowFailException | OSError):
        return scrub(str(error))
    return scrub(f"Unexpected error, {type(error).__name__}: {error}")
