"""A data loader that reads, decodes, crops, flips and normalizes image files."""

import random
import tempfile
from pathlib import Path
from typing import Any

from .case import Step, case, is_large
from .png import read_png, write_png

_IMAGES, _BATCH = 128, 8


class _Images:
    def __init__(self, torch: Any, size: int) -> None:
        self._torch, self._crop = torch, size * 7 // 8
        folder = tempfile.mkdtemp()
        self._paths = [Path(folder, f"{number}.png") for number in range(_IMAGES)]
        generator = random.Random(0)
        for path in self._paths:
            write_png(path, size, generator)

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        image = read_png(self._torch, self._paths[index]).permute(2, 0, 1)
        start = index % (image.shape[1] - self._crop)
        image = image[:, start : start + self._crop, start : start + self._crop]
        return ((image.flip(2) if index % 2 else image) / 255 - 0.45) / 0.225, index


def _epoch(torch: Any, device: str, workers: int) -> Step:
    """A call is a whole epoch. The workers then stand idle, and cannot run ahead in the other arm's turn."""
    loader = torch.utils.data.DataLoader(
        _Images(torch, 256 if is_large(device) else 32),
        _BATCH,
        num_workers=workers,
        persistent_workers=True,
        pin_memory=device.startswith("cuda"),
        multiprocessing_context="fork",
    )

    def step() -> Any:
        for images, labels in loader:
            batch = images.to(device, non_blocking=True), labels.to(device, non_blocking=True)
        return batch

    return step


CASES = {
    f"data_loader[workers{workers}]": case(
        "data train eager float32", _epoch, workers, items=_IMAGES, cores=workers
    )
    for workers in (1, 4, 8)
}
