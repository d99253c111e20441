"""The machine that an experiment ran on."""

from torchhound.base.models import Model

HARDWARE_COUNTERS, VALGRIND = "hardware counters", "Valgrind"


class Machine(Model):
    host: str
    system: str
    python: str
    processor: str
    cores: int
    memory: int
    governor: str | None
    load: float
    gpu: str | None
    gpu_driver: str | None
    counter: str | None = None
    """What counted the instructions, if they were counted."""

    @property
    def machine_class(self) -> str:
        """What two machines must share for their results to belong to the same series."""
        return " + ".join(filter(None, (self.processor, self.gpu, self.counter)))
