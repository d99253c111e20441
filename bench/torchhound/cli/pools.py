"""`torchhound pools`"""

import json

from torchhound.cli.opening import settings_for


def pools() -> None:
    """Print the pools that the DAGs need, as a file for `airflow pools import`."""
    from torchhound.cluster.pools import pools as needed

    described = {
        name: {"slots": slots, "description": "torchhound", "include_deferred": True}
        for name, slots in needed(settings_for()).items()
    }
    print(json.dumps(described, indent=2))
