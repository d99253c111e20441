"""OneFlow's "Speed stats": ResNet-50 steps, alone and on two ranks, and an image data loader.

Run as a script, this is one rank.
"""

import importlib
import multiprocessing
import os
import random
import select
import socket
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torchhound_cases.case import DYNAMO, case, is_large  # type: ignore[import-not-found]
from torchhound_cases.vision import resnet50  # type: ignore[import-not-found]

Step = Callable[[], Any]

# By batch size, as OneFlow's own check has them.
_LEAST_RATIOS = {16: 1.05, 8: 1.04, 4: 1.01, 2: 0.99, 1: 0.95}
_LEAST_DDP_RATIOS = {16: 1.12, 8: 1.10, 4: 1.18, 2: 1.18, 1: 1.15}
_RANKS = 2
_CORES = 2  # for each process, since OneFlow schedules on one thread and computes on another
_LOADER_BATCH, _LOADER_STEPS = 32, 8
_PPM_HEADER = b"P6 %4d %4d 255\n"


def _training(torch: Any, device: str, batch: int, network: Any, wrap: Any = None) -> Step:
    width, size = (64, 224) if is_large(device) else (16, 64)
    model = network(torch, width).to(device)
    model = wrap(model) if wrap else model
    images, labels = torch.randn(batch, 3, size, size).to(device), torch.arange(batch).to(device)
    # So slow that the model never learns its one batch, which would fill the gradients with denormals.
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-6, momentum=0.9)

    def step() -> Any:
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        return loss

    return step


def _on_two_ranks(torch: Any, device: str, batch: int, *code: object) -> Step:
    """Both ranks are new processes, because OneFlow reads its rank on import."""
    if device != "cpu" and torch.cuda.device_count() < _RANKS:
        raise NotImplementedError("NCCL needs a GPU for each of the two ranks")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    world = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": str(_RANKS)}
    world |= {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    ranks = {}
    for rank in range(_RANKS):
        ours, theirs = socket.socketpair()
        own = device if device == "cpu" else f"cuda:{rank}"
        with theirs:
            ranks[ours] = subprocess.Popen(
                [sys.executable, __file__, torch.__name__, own, str(batch), str(theirs.fileno())],
                env={**os.environ, **world, "RANK": str(rank), "LOCAL_RANK": str(rank)},
                pass_fds=[theirs.fileno()],
            )

    def wait() -> None:
        waiting = list(ranks)
        while waiting:  # for either, or a live rank that waits for a dead one would hide its end
            channel = select.select(waiting, [], [])[0][0]
            if not channel.recv(1):
                raise RuntimeError(f"a rank ended with status {ranks[channel].wait()}")
            waiting.remove(channel)

    def step() -> None:
        for channel in ranks:
            channel.sendall(b".")
        wait()

    wait()
    return step


def _serve_rank(framework: str, device: str, batch: str, descriptor: str) -> None:
    torch, channel = importlib.import_module(framework), socket.socket(fileno=int(descriptor))
    is_oneflow = hasattr(torch, "_oneflow_internal")
    torch.manual_seed(0)
    if device != "cpu":
        torch.cuda.set_device(torch.device(device).index)
    if not is_oneflow:
        torch.distributed.init_process_group("gloo" if device == "cpu" else "nccl")
    step = _training(torch, device, int(batch), resnet50, torch.nn.parallel.DistributedDataParallel)
    channel.sendall(b".")
    while channel.recv(1):
        step()
        if is_oneflow:
            torch._oneflow_internal.eager.Sync()
        elif device != "cpu":
            torch.cuda.synchronize()
        channel.sendall(b".")
    os._exit(0)  # an orderly end would wait for the other rank


class _Images:
    """PPM files, which need no library to decode."""

    def __init__(self, torch: Any, size: int) -> None:
        self._torch, self._size, self._crop = torch, size, size * 7 // 8
        self._folder = tempfile.TemporaryDirectory()
        self._paths = [Path(self._folder.name, f"{n}.ppm") for n in range(_LOADER_BATCH * _LOADER_STEPS)]
        for path in self._paths:
            path.write_bytes(_PPM_HEADER % (size, size) + random.randbytes(3 * size * size))

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        torch, pixels = self._torch, bytearray(self._paths[index].read_bytes()[len(_PPM_HEADER % (0, 0)) :])
        if hasattr(torch, "frombuffer"):
            flat = torch.frombuffer(pixels, dtype=torch.uint8)
        else:
            flat = torch.from_numpy(importlib.import_module("numpy").frombuffer(pixels, "uint8"))
        start = index % (self._size - self._crop)
        image = flat.reshape(self._size, self._size, 3)[
            start : start + self._crop, start : start + self._crop
        ]
        image = image.permute(2, 0, 1).float()
        return ((torch.flip(image, [2]) if index % 2 else image) / 255 - 0.45) / 0.225, index


def _epoch(torch: Any, device: str, workers: int) -> Step:
    images = _Images(torch, 256 if is_large(device) else 64)
    forking = multiprocessing.get_context("fork")  # OneFlow does not take its name
    loader = torch.utils.data.DataLoader(
        images, _LOADER_BATCH, num_workers=workers, persistent_workers=True, multiprocessing_context=forking
    )
    return lambda: deque(loader, maxlen=1).pop()


for _batch, _least in _LEAST_RATIOS.items():
    globals()[f"bench_resnet50[bs{_batch}]"] = case(
        "vision train", _training, _batch, resnet50, cores=_CORES, least_ratio=_least, preload=DYNAMO
    )
for _batch, _least in _LEAST_DDP_RATIOS.items():
    globals()[f"bench_resnet50_ddp[bs{_batch}]"] = case(
        "distributed train",
        _on_two_ranks,
        _batch,
        resnet50,
        _serve_rank,
        cores=_RANKS * _CORES,
        least_ratio=_least,
    )
for _workers in (1, 4, 8):
    globals()[f"bench_data_loader[workers{_workers}]"] = case(
        "data train", _epoch, _workers, cores=_workers + 1
    )

if __name__ == "__main__":
    _serve_rank(*sys.argv[1:])
