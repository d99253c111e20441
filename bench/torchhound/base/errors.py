"""The base class of errors whose message is written for the user."""

from torchhound.base.secrets import scrub


class TorchhoundError(Exception):
    """The job cannot be done. The message names the cause, and is shown without a traceback."""

    def __str__(self) -> str:
        return scrub(super().__str__())
