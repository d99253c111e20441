"""Object detection: RetinaNet on ResNet-50, up to the scores and offsets of every anchor box."""

from typing import Any

from .layers import module
from .steps import Task
from .vision import resnet50_stages

_ANCHORS = 9


def retinanet_task(torch: Any, large: bool, batch: int | None) -> Task:
    functional = torch.nn.functional
    width, classes, size, usual = (64, 80, 512, 4) if large else (8, 8, 128, 1)
    batch = batch or usual

    def loss(output: Any, labels: Any, offsets: Any) -> Any:
        """Focal loss on the classes, and L1 on the boxes that hold an object."""
        logits, boxes = output
        truth = functional.one_hot(labels, classes + 1)[..., 1:].float()
        entropy = functional.binary_cross_entropy_with_logits(logits, truth, reduction="none")
        focal = (0.75 - 0.5 * truth) * (truth - logits.sigmoid()) ** 2 * entropy
        found = labels > 0
        return (focal.sum() + functional.l1_loss(boxes[found], offsets[found], reduction="sum")) / found.sum()

    anchors = _ANCHORS * sum((size >> level) ** 2 for level in range(3, 8))
    labels = torch.randint(1, classes + 1, (batch, anchors)) * (torch.rand(batch, anchors) < 0.01)
    images, offsets = torch.randn(batch, 3, size, size), torch.randn(batch, anchors, 4)
    return Task(_retinanet(torch, width, classes), (images,), loss, (labels, offsets), "SGD", 0.9)


def _retinanet(torch: Any, width: int, classes: int) -> Any:
    def forward(self: Any, x: Any) -> Any:
        features = []
        for stage in self.stages:
            x = stage(x)
            features.append(x)
        levels = self.pyramid(features[2:])
        return self.classes(levels), self.boxes(levels)

    return module(
        torch,
        forward,
        stages=torch.nn.ModuleList(resnet50_stages(torch, width)),
        pyramid=_pyramid(torch, (8 * width, 16 * width, 32 * width), 4 * width),
        classes=_head(torch, 4 * width, classes),
        boxes=_head(torch, 4 * width, 4),
    )


def _pyramid(torch: Any, inputs: tuple[int, ...], width: int) -> Any:
    def forward(self: Any, features: list[Any]) -> Any:
        merged = [lateral(each) for lateral, each in zip(self.laterals, features, strict=True)]
        for level in (1, 0):
            merged[level] = merged[level] + torch.nn.functional.interpolate(merged[level + 1], scale_factor=2)
        levels = [smooth(each) for smooth, each in zip(self.smooths, merged, strict=True)]
        sixth = self.sixth(levels[-1])
        return [*levels, sixth, self.seventh(sixth.relu())]

    nn = torch.nn
    return module(
        torch,
        forward,
        laterals=nn.ModuleList(nn.Conv2d(channels, width, 1) for channels in inputs),
        smooths=nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for _ in inputs),
        sixth=nn.Conv2d(width, width, 3, 2, 1),
        seventh=nn.Conv2d(width, width, 3, 2, 1),
    )


def _head(torch: Any, width: int, outputs: int) -> Any:
    def forward(self: Any, levels: list[Any]) -> Any:
        maps = [self.tower(level).permute(0, 2, 3, 1) for level in levels]
        return torch.cat([each.reshape(each.shape[0], -1, outputs) for each in maps], 1)

    nn = torch.nn
    tower = [layer for _ in range(4) for layer in (nn.Conv2d(width, width, 3, padding=1), nn.ReLU())]
    for convolution in tower[::2]:
        nn.init.kaiming_uniform_(convolution.weight, nonlinearity="relu")
    return module(
        torch, forward, tower=nn.Sequential(*tower, nn.Conv2d(width, _ANCHORS * outputs, 3, padding=1))
    )
