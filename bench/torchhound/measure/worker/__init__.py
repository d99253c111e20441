"""The process that runs cases. It is a script, started by the build's own Python, from 3.10 on.

It imports only the standard library and the framework under test, and answers the driver one JSON line at a
time. Where that is safe it imports once and forks for each case, so that a case has a process of its own for
the price of a fork. Siblings run different cases, and so never count as two observations of one.

Above it all waits a guard, which runs none of the build's code, and ends every process below it when the
worker or the driver ends.
"""

from typing import Any

Message = dict[str, Any]


class SetUpError(Exception):
    """What was asked for is not there, which is no failure of the build."""


class UnsupportedError(Exception):
    """The request does not apply to this build, which is no failure either."""
