"""Training steps under DistributedDataParallel, on two ranks that communicate over loopback."""

import datetime as dt
import importlib
import os
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from multiprocessing import connection
from typing import Any

from .case import DYNAMO, Step, case, is_large
from .steps import training_step
from .vision import resnet50_task

RANKS = 2
_TIMEOUT = dt.timedelta(seconds=100)


def on_two_ranks(torch: Any, device: str, module: str, set_up: Any, batch: Any, is_rank_0: bool) -> Step:
    """One step on both ranks. Each gets its step from `set_up(torch, device, batch)`, which is in `module`.

    If `is_rank_0`, this process is rank 0. Otherwise both ranks are new processes, on the first two GPUs.
    """
    devices, folder = _devices(torch, device, is_rank_0), tempfile.mkdtemp()
    with socket.create_server(("127.0.0.1", 0)) as free:  # OneFlow's ranks meet at a port, torch's in a file
        os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(free.getsockname()[1]))
    os.environ.update(WORLD_SIZE=str(RANKS), GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
    ranks: dict[Any, subprocess.Popen[bytes]] = {}
    for rank in range(1 if is_rank_0 else 0, RANKS):
        ours, theirs = connection.Pipe()
        arguments = batch, torch.__name__, devices[rank], folder, rank, theirs.fileno()
        code = f"import sys; sys.path[:] = {sys.path!r}; import {module}, {__name__} as ranks; "
        code += f"ranks.{serve_rank.__name__}({module}.{set_up.__name__}, *{arguments!r})"
        env = os.environ | {"RANK": str(rank), "LOCAL_RANK": str(rank)}
        with theirs:
            ranks[ours] = subprocess.Popen([sys.executable, "-c", code], env=env, pass_fds=[theirs.fileno()])
    _wait_for(ranks)  # their imports, so that we never try to join a rank that has died
    if is_rank_0:
        _join(torch, device, folder, 0)
    own_step = set_up(torch, device, batch) if is_rank_0 else lambda: None
    _wait_for(ranks)

    def step() -> Any:
        for pipe in ranks:
            pipe.send_bytes(b"")
        output = own_step()
        _wait_for(ranks)  # or they would finish their step in the other arm's turn
        return output

    return step


def serve_rank(set_up: Any, batch: Any, framework: str, device: str, folder: str, rank: int, fd: int) -> None:
    """Run a rank in a new process: one step for each message, until the case's process is gone."""
    torch, pipe = importlib.import_module(framework), connection.Connection(fd)
    torch.manual_seed(rank)
    pipe.send_bytes(b"")
    _join(torch, device, folder, rank)
    step = set_up(torch, device, batch)
    with suppress(EOFError, ConnectionError):
        while True:
            pipe.send_bytes(b"")
            pipe.recv_bytes()
            step()
            if hasattr(torch, "_oneflow_internal"):  # OneFlow computes on other threads, even on the CPU
                torch._oneflow_internal.eager.Sync()
            elif device != "cpu":
                torch.cuda.synchronize()
    os._exit(0)  # a normal exit would wait for the other rank


def _wait_for(ranks: dict[Any, subprocess.Popen[bytes]]) -> None:
    """Take the replies in any order, because a live rank may be waiting for one that has died."""
    waiting = dict(ranks)
    while waiting:
        pipe: Any = connection.wait(waiting)[0]
        process = waiting.pop(pipe)
        try:
            pipe.recv_bytes()
        except (EOFError, ConnectionError):
            raise RuntimeError(f"a rank ended with status {process.wait()}") from None


def _devices(torch: Any, device: str, from_current: bool) -> list[str]:
    backend = "gloo" if device == "cpu" else "nccl"
    is_available = getattr(torch.distributed, f"is_{backend}_available", None)  # absent if built without any
    if not (hasattr(torch, "_oneflow_internal") or (is_available and is_available())):
        raise NotImplementedError(f"the build has no {backend}")
    if device == "cpu":
        return [device] * RANKS
    if torch.cuda.device_count() < RANKS:
        raise NotImplementedError("NCCL needs a GPU for each of the two ranks")
    first = torch.cuda.current_device() if from_current else 0
    return [f"cuda:{(first + rank) % torch.cuda.device_count()}" for rank in range(RANKS)]


def _join(torch: Any, device: str, folder: str, rank: int) -> None:
    if device != "cpu":
        torch.cuda.set_device(torch.device(device).index or 0)
    if not hasattr(torch, "_oneflow_internal"):  # OneFlow joins on import
        backend, file = "gloo" if device == "cpu" else "nccl", f"file://{folder}/rendezvous"
        torch.distributed.init_process_group(backend, file, _TIMEOUT, world_size=RANKS, rank=rank)


def _resnet50(torch: Any, device: str, batch: Any) -> Step:
    task = resnet50_task(torch, is_large(device), batch)
    model = torch.nn.parallel.DistributedDataParallel(task.model.to(device))
    return training_step(torch, device, task, model, "float32")


def _ddp(torch: Any, device: str) -> Step:
    return on_two_ranks(torch, device, __name__, _resnet50, None, is_rank_0=True)


CASES = {"ddp[resnet50]": case("distributed train eager float32", _ddp, cores=RANKS, preload=DYNAMO)}
