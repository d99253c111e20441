"""A data loader that reads, decodes, crops, flips and normalizes image files."""

import multiprocessing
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


def epoch(torch: Any, device: str, workers: int) -> Step:
    """A call is a whole epoch. The workers are then idle, and cannot run ahead in the other arm's turn."""
    loader = torch.utils.data.DataLoader(
        _Images(torch, 256 if is_large(device) else 32),
        _BATCH,
        num_workers=workers,
        persistent_workers=True,
        pin_memory=device.startswith("cuda"),
        multiprocessing_context=multiprocessing.get_context("fork"),  # OneFlow does not accept the name
    )

    def step() -> Any:
        for images, labels in loader:
            batch = images.to(device), labels.to(device)
        return batch

    return step


CASES = {
    f"data_loader[workers{count}]": case("data train eager float32", epoch, count, items=_IMAGES, cores=count)
    for count in (1, 4, 8)
}
