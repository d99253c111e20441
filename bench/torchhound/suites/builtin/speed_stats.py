"""OneFlow's "Speed stats": ResNet-50 steps, alone and on two ranks, and an image data loader."""

from collections.abc import Callable
from typing import Any

from torchhound_cases.case import DYNAMO, case, is_large  # type: ignore[import-not-found]
from torchhound_cases.distributed import RANKS, on_two_ranks  # type: ignore[import-not-found]
from torchhound_cases.loader import epoch  # type: ignore[import-not-found]
from torchhound_cases.vision import resnet50  # type: ignore[import-not-found]

Step = Callable[[], Any]

# The speed gates of OneFlow's own check, by batch size.
_LEAST_RATIOS = {16: 1.05, 8: 1.04, 4: 1.01, 2: 0.99, 1: 0.95}
_LEAST_DDP_RATIOS = {16: 1.12, 8: 1.10, 4: 1.18, 2: 1.18, 1: 1.15}
_CORES = 2  # for each process, since OneFlow schedules on one thread and computes on another


def _training(torch: Any, device: str, batch: int, network: Any, wrap: Any = None) -> Step:
    width, size = (64, 224) if is_large(device) else (16, 64)
    model = network(torch, width).to(device)
    model = wrap(model) if wrap else model
    images, labels = torch.randn(batch, 3, size, size).to(device), torch.arange(batch).to(device)
    # The rate is tiny, because a model that has learnt its one batch has gradients full of slow denormals.
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-6, momentum=0.9)

    def step() -> Any:
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        return loss

    return step


def _ddp_training(torch: Any, device: str, batch: int) -> Step:
    return _training(torch, device, batch, resnet50, torch.nn.parallel.DistributedDataParallel)


def _ddp(torch: Any, device: str, batch: int, *used: object) -> Any:
    """OneFlow reads its rank on import, so both ranks are new. `used` adds code to the case's definition."""
    return on_two_ranks(torch, device, "speed_stats", _ddp_training, batch, is_rank_0=False)


for _batch, _least in _LEAST_RATIOS.items():
    globals()[f"bench_resnet50[bs{_batch}]"] = case(
        "vision train", _training, _batch, resnet50, cores=_CORES, least_ratio=_least, preload=DYNAMO
    )
for _batch, _least in _LEAST_DDP_RATIOS.items():
    globals()[f"bench_resnet50_ddp[bs{_batch}]"] = case(
        "distributed train", _ddp, _batch, on_two_ranks, resnet50, cores=RANKS * _CORES, least_ratio=_least
    )
for _count in (1, 4, 8):
    globals()[f"bench_data_loader[workers{_count}]"] = case("data train", epoch, _count, cores=_count + 1)
