"""The settings under `[measuring]`."""

from pydantic import Field

from torchhound.models import Model


class Measuring(Model):
    threads: int = Field(1, ge=1, description="Threads for the framework's CPU kernels.")
    pin: bool = Field(True, description="Keep both arms of a pair on the same cores.")
    steady_allocator: bool = Field(
        True,
        description="Stop glibc from returning memory in timed turns. Page faults are then judged apart.",
    )
    seconds: float = Field(
        0.5,
        gt=0,
        description="How long a pair measures one case, both arms together. A quick case may take 40% of it.",
    )
    timeout: float = Field(120, gt=0, description="Seconds that an import, a set-up or a turn may take.")
