"""A training step under DistributedDataParallel. The case's process is rank 0, and it starts rank 1."""

import datetime as dt
import importlib
import multiprocessing
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from .case import DYNAMO, Step, case, is_large
from .steps import training_step
from .vision import resnet50_task

_RANKS = 2
_PATIENCE = dt.timedelta(seconds=100)


def _lead(torch: Any, device: str) -> Step:
    other = _other_device(torch, device)
    os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
    folder = tempfile.mkdtemp()
    ours, theirs = multiprocessing.Pipe()
    with theirs:
        call = f"{follow.__name__}({torch.__name__!r}, {other!r}, {folder!r}, {theirs.fileno()})"
        code = f"import sys; sys.path[:] = {sys.path!r}; import {__name__} as ranks; ranks.{call}"
        follower = subprocess.Popen([sys.executable, "-c", code], pass_fds=[theirs.fileno()])

    def wait() -> None:
        try:
            ours.recv_bytes()
        except (EOFError, ConnectionError):
            raise RuntimeError(f"rank 1 ended with status {follower.wait()}") from None

    wait()
    own_step = _join(torch, device, folder, 0)

    def step() -> Any:
        ours.send_bytes(b"")
        output = own_step()
        wait()  # or rank 1 would finish its step in the other arm's turn
        return output

    return step


def follow(framework: str, device: str, folder: str, descriptor: int) -> None:
    """Rank 1: a step for each message, until rank 0 is gone."""
    torch, leader = importlib.import_module(framework), Connection(descriptor)
    torch.manual_seed(1)
    leader.send_bytes(b"")
    step = _join(torch, device, folder, 1)
    with suppress(EOFError, ConnectionError):
        while True:
            leader.recv_bytes()
            step()[0].item()  # waits for the device
            leader.send_bytes(b"")
    os._exit(0)  # an orderly end would wait for rank 0


def _other_device(torch: Any, device: str) -> str:
    distributed, backend = torch.distributed, "gloo" if device == "cpu" else "nccl"
    if not (distributed.is_available() and getattr(distributed, f"is_{backend}_available")()):
        raise NotImplementedError(f"the build has no {backend}")
    if device == "cpu":
        return device
    if torch.cuda.device_count() < _RANKS:
        raise NotImplementedError("NCCL needs a GPU for each of the two ranks")
    return f"cuda:{(torch.cuda.current_device() + 1) % torch.cuda.device_count()}"


def _join(torch: Any, device: str, folder: str, rank: int) -> Step:
    if device != "cpu":
        torch.cuda.set_device(torch.device(device).index or 0)
    torch.distributed.init_process_group(
        "gloo" if device == "cpu" else "nccl",
        store=torch.distributed.FileStore(str(Path(folder, "rendezvous")), _RANKS),
        rank=rank,
        world_size=_RANKS,
        timeout=_PATIENCE,
    )
    task = resnet50_task(torch, is_large(device), None)
    model = torch.nn.parallel.DistributedDataParallel(task.model.to(device))
    return training_step(torch, device, task, model, "float32")


CASES = {"ddp[resnet50]": case("distributed train eager float32", _lead, cores=_RANKS, preload=DYNAMO)}
