"""`torchhound pools`"""

import json


def pools() -> None:
    """Print the pools that the DAGs need, as a file for `airflow pools import`."""
    from torchhound.cluster.pools import pools as needed
    from torchhound.settings.loading import load_settings

    described = {
        name: {"slots": slots, "description": "torchhound", "include_deferred": True}
        for name, slots in needed(load_settings()).items()
    }
    print(json.dumps(described, indent=2))
