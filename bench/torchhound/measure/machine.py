"""Describes the machine that an experiment runs on."""

import os
import platform
import re
from contextlib import suppress
from pathlib import Path

import psutil

from torchhound.measure.counters import counter_for
from torchhound.measure.gpu import find_gpu
from torchhound.records.jobs import Job
from torchhound.records.machine import Machine

# A pod's host name does not identify the machine, so its node's name is used.
NODE_VARIABLE = "KUBERNETES_NODE_NAME"


def machine_for(job: Job) -> Machine:
    """This machine, with the counter that the job would use."""
    counter = counter_for(job)
    return this_machine(job.device).model_copy(update={"counter": counter.name if counter else None})


def this_machine(device: str) -> Machine:
    processor = re.search(r"^model name\s*: (.+)$", _read("/proc/cpuinfo") or "", re.MULTILINE)
    gpu = find_gpu(device)
    return Machine(
        host=os.environ.get(NODE_VARIABLE) or platform.node(),
        system=platform.platform(),
        python=platform.python_version(),
        processor=processor[1] if processor else platform.processor() or platform.machine(),
        cores=os.cpu_count() or 1,
        memory=psutil.virtual_memory().total,
        governor=_read("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor"),
        load=os.getloadavg()[0],
        gpu=gpu.name if gpu else None,
        gpu_driver=gpu.driver if gpu else None,
    )


def _read(path: str) -> str | None:
    with suppress(OSError):
        return Path(path).read_text().strip()
    return None
