"""Image generation: one denoising step of a diffusion U-Net, as in DDPM."""

from itertools import pairwise
from typing import Any

from .layers import module, perceptron, self_attention
from .steps import Task


def diffusion_unet_task(torch: Any, large: bool, batch: int | None) -> Task:
    widths, size, usual = ((128, 256, 256, 512), 64, 16) if large else ((16, 32), 16, 1)
    batch = batch or usual
    noisy, noise = (torch.randn(batch, 3, size, size) for _ in range(2))
    inputs = noisy, torch.randint(1000, (batch,))
    return Task(_unet(torch, widths), inputs, torch.nn.functional.mse_loss, (noise,))


def _unet(torch: Any, widths: tuple[int, ...]) -> Any:
    def forward(self: Any, images: Any, steps: Any) -> Any:
        angles = steps[:, None] * self.frequencies
        time = self.time(torch.cat([angles.sin(), angles.cos()], 1))
        x, skips = self.first(images), []
        for block, shrink in zip(self.down, self.shrink, strict=True):
            skips.append(block(x, time))
            x = shrink(skips[-1])
        x = self.after(self.attention(self.before(x, time)), time)
        for block, grow in zip(self.up, self.grow, strict=True):
            x = block(torch.cat([grow(x), skips.pop()], 1), time)
        return self.last(x)

    nn, base, deepest = torch.nn, widths[0], widths[-1]
    levels = list(pairwise(widths))
    return module(
        torch,
        forward,
        frequencies=10000 ** (-torch.arange(base // 2) / (base // 2)),
        time=perceptron(torch, base, 4 * base, 4 * base, activation="SiLU"),
        first=nn.Conv2d(3, base, 3, padding=1),
        down=nn.ModuleList(_block(torch, outer, outer, 4 * base) for outer, _ in levels),
        shrink=nn.ModuleList(nn.Conv2d(outer, inner, 3, 2, 1) for outer, inner in levels),
        before=_block(torch, deepest, deepest, 4 * base),
        attention=_spatial_attention(torch, deepest),
        after=_block(torch, deepest, deepest, 4 * base),
        grow=nn.ModuleList(
            nn.Sequential(nn.Upsample(scale_factor=2), nn.Conv2d(inner, outer, 3, padding=1))
            for outer, inner in reversed(levels)
        ),
        up=nn.ModuleList(_block(torch, 2 * outer, outer, 4 * base) for outer, _ in reversed(levels)),
        last=_convolution(torch, base, 3),
    )


def _convolution(torch: Any, before: int, after: int) -> Any:
    nn = torch.nn
    return nn.Sequential(
        nn.GroupNorm(min(32, before // 4), before), nn.SiLU(), nn.Conv2d(before, after, 3, padding=1)
    )


def _block(torch: Any, before: int, after: int, time_width: int) -> Any:
    def forward(self: Any, x: Any, time: Any) -> Any:
        return self.second(self.first(x) + self.time(time)[:, :, None, None]) + self.shortcut(x)

    nn = torch.nn
    return module(
        torch,
        forward,
        first=_convolution(torch, before, after),
        time=nn.Sequential(nn.SiLU(), nn.Linear(time_width, after)),
        second=_convolution(torch, after, after),
        shortcut=nn.Identity() if before == after else nn.Conv2d(before, after, 1),
    )


def _spatial_attention(torch: Any, width: int) -> Any:
    def forward(self: Any, x: Any) -> Any:
        return x + self.attention(self.norm(x).flatten(2).transpose(1, 2)).transpose(1, 2).reshape(x.shape)

    norm = torch.nn.GroupNorm(min(32, width // 4), width)
    return module(torch, forward, norm=norm, attention=self_attention(torch, width, max(width // 64, 1)))
