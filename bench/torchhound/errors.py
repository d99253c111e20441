"""The error that users are meant to read."""


class TorchhoundError(Exception):
    """The job cannot be done. The message names the cause, and is shown without a traceback."""
