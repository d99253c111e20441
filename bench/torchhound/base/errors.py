"""The base class of errors whose message is written for the user."""

from torchhound.base.secrets import scrub


class TorchhoundError(Exception):
    """The job cannot be done. The message names the cause, and is shown without a traceback."""

    def __str__(self) -> str:
        return scrub(super().__str__())


class InputError(TorchhoundError):
    """A mistake in a form, a setting or a suite. Trying again cannot help, so Airflow does not."""


INPUT_ERROR_STATUS = 3
"""The exit status by which `torchhound run-job` reports an InputError to its task."""
