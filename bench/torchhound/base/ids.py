"""Ids that are hashes of content, so that repeated work gets the same id."""

import hashlib
import json


def digest(*parts: object) -> str:
    """Sixteen hex digits that are safe in a path, an S3 key and an Airflow run id."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:16]
