"""The Airflow pools that the DAGs need. If one is missing, its tasks wait with no warning."""

from torchhound.base.names import BUILD_POOL, DEVICE_POOL
from torchhound.settings.model import Settings


def device_pool(settings: Settings, target: str) -> str:
    """Local processes share one machine, and would disturb each other whatever their targets."""
    return DEVICE_POOL if settings.runner == "local" else f"{DEVICE_POOL}_{target}"


def pools(settings: Settings) -> dict[str, int]:
    """The number of slots in each pool, by name."""
    devices = {
        device_pool(settings, name): 1 if settings.runner == "local" else target.slots or target.nodes
        for name, target in settings.targets.items()
    }
    return devices | {BUILD_POOL: settings.bisecting.builders}
