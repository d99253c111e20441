"""Tells a commit that does not build from a fault of the machine or the network, which is retried."""

import re

from torchhound.base.errors import TorchhoundError

# What git prints when a server's name is unknown or nothing answers there.
UNREACHABLE = re.compile(
    r"Could not resolve host|unable to look up|Failed to connect|Connection refused|unable to connect to"
)
_FAULTS = (
    # The machine
    r"No space left on device|Disk quota exceeded|unable to write (?:file|new index)|index-pack failed",
    r"Killed signal terminated program|died due to signal 9",  # a compiler that ran out of memory
    # uv
    r"error sending request for url|HTTP status server error",
    # git, which a build may run too
    UNREACHABLE.pattern,
    r"returned error: (?:408|429|5\d\d)|RPC failed|early EOF|unexpected disconnect|Empty reply from server",
    r"(?:Connection|Operation) timed out|Connection reset|Network is unreachable|Authentication failed",
    r"gnutls_handshake|GnuTLS recv error|SSL_(?:read|connect)|certificate (?:problem|verification failed)",
)
_FAULT = re.compile("|".join(_FAULTS))


class BuildFailedError(TorchhoundError):
    """The commit itself does not build."""


def is_fault(output: str) -> bool:
    """Whether a program's output tells of an outage, a rejected login, a full disk or a lack of memory."""
    return bool(_FAULT.search(output))
