"""Distinguishes a commit that does not build from a machine or network failure, which is retried."""

import re

from torchhound.base.errors import InputError, TorchhoundError

# What git prints when a server's name is unknown or nothing answers there.
UNREACHABLE = re.compile(
    r"Could not resolve host|unable to look up|Failed to connect|Connection refused|unable to connect to"
)
_SYMPTOMS = (
    # The machine
    r"No space left on device|Disk quota exceeded|unable to write (?:file|new index)|index-pack failed",
    r"Killed signal terminated program|died due to signal 9",  # a compiler that ran out of memory
    # uv
    r"error sending request for url|HTTP status server error|client error \(Connect\)|dns error",
    r"Request failed after \d+ retries|operation timed out|due to network timeout",
    # Python, as in a suite that downloads a model
    r"Temporary failure in name resolution|HTTP Error (?:408|429|5\d\d)",
    # git, which a build may run too
    UNREACHABLE.pattern,
    r"returned error: (?:408|429|5\d\d)|RPC failed|early EOF|unexpected disconnect|Empty reply from server",
    r"(?:Connection|Operation) timed out|Connection reset|Network is unreachable|Authentication failed",
    r"gnutls_handshake|GnuTLS recv error|SSL_(?:read|connect)|certificate (?:problem|verification failed)",
)


class BuildFailedError(TorchhoundError):
    """The commit itself does not build."""


def is_infrastructure_failure(output: str) -> bool:
    """Whether a program's output shows an outage, a rejected login, a full disk or a lack of memory."""
    return any(re.search(symptom, output) for symptom in _SYMPTOMS)


def mistake_or_outage(message: str) -> TorchhoundError:
    """The error for what is usually bad input. If the message shows an outage, it is one that is retried."""
    return TorchhoundError(message) if is_infrastructure_failure(message) else InputError(message)
