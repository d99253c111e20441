"""Fetches a real torch CPU wheel, which avoids the 5 GB of CUDA that PyPI's Linux wheels depend on."""

import logging
import sys

from torchhound.base.errors import TorchhoundError
from torchhound.base.programs import run
from torchhound.builds.pip_settings import pip_settings
from torchhound.builds.resolve import resolve
from torchhound.builds.workspace import Workspace
from torchhound.records.build import Build

log = logging.getLogger(__name__)

REQUIREMENT = "torch==2.13.0"
CPU_INDEX = "https://download.pytorch.org/whl/cpu"


def cpu_wheel(workspace: Workspace, cpu_index: str = CPU_INDEX) -> Build:
    """The wheel from pip's find-links, or else from PyTorch's CPU index, or else from pip's own index."""
    local = [["--no-index"]] if pip_settings().get("find-links") else []
    for source in (*local, ["--index-url", cpu_index, "--retries", "1", "--timeout", "15"]):
        with workspace.cache.scratch() as scratch:
            command = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--dest", str(scratch)]
            try:
                run([*command, *source, REQUIREMENT], f"Cannot download {REQUIREMENT}")
            except TorchhoundError:
                continue
            build = resolve(str(next(scratch.glob("*.whl"))), workspace)
            return build.model_copy(update={"name": REQUIREMENT})
    log.warning("Cannot reach %s. Your index's %s may bring 5 GB of CUDA.", cpu_index, REQUIREMENT)
    return resolve(REQUIREMENT, workspace)
