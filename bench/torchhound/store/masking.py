"""Masks secrets in data before it is stored, because stored objects are never changed."""

import json
from contextlib import suppress
from typing import Any

from torchhound.base.secrets import scrub, scrub_data

# Fields that identify something, or that a job needs in order to run. Masking would change their meaning.
# Builds' names, repositories, requirements and suites' sources are checked for secrets when they are made.
VERBATIM = frozenset(
    {
        *("case", "cases", "name", "names", "series", "metric", "keyword", "tags", "suite", "source"),
        *("role", "target", "arm", "kind", "status", "verdict", "outcome", "device", "variant"),
        *("repo", "requirements", "interpreter", "modules", "frameworks", "filename", "key", "deleted"),
        *("commit", "commits", "git_version", "sha256", "hash", "id", "experiment", "definition"),
    }
)


def masked(data: Any) -> Any:
    return scrub_data(data, VERBATIM)


def masked_text(text: str) -> str:
    """Mask a table's cell or footer. Text that is JSON stays valid JSON."""
    if text.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            data = json.loads(text)
            clean = masked(data)
            return text if clean == data else json.dumps(clean)
    return scrub(text)
