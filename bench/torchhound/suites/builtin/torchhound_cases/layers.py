"""Layers that several models share."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any


def module(torch: Any, forward: Callable[..., Any], **parts: Any) -> Any:
    """A module with this `forward` method, that holds these modules, parameters and buffers."""
    made = type("Block", (torch.nn.Module,), {"forward": forward})()
    for name, part in parts.items():
        if type(part) is torch.Tensor:
            made.register_buffer(name, part)
        else:
            setattr(made, name, part)
    return made


def residual(torch: Any, body: Any, shortcut: Any = None) -> Any:
    def forward(self: Any, x: Any) -> Any:
        return self.body(x) + self.shortcut(x)

    return module(torch, forward, body=body, shortcut=torch.nn.Identity() if shortcut is None else shortcut)


def attend(torch: Any, query: Any, key: Any, value: Any, mask: Any = None, causal: bool = False) -> Any:
    """From (batch, heads, length, size) to (batch, length, heads × size)."""
    mixed = torch.nn.functional.scaled_dot_product_attention(query, key, value, mask, is_causal=causal)
    return mixed.transpose(1, 2).flatten(2)


def split_heads(projected: Any, heads: int) -> Any:
    """The query, the key and the value, from one projection of (batch, length, 3 × heads × size)."""
    return projected.unflatten(-1, (3, heads, -1)).permute(2, 0, 3, 1, 4).unbind(0)


def self_attention(torch: Any, width: int, heads: int) -> Any:
    def forward(self: Any, x: Any, mask: Any = None) -> Any:
        query, key, value = split_heads(self.project(x), heads)
        return self.out(attend(torch, query, key, value, mask))

    nn = torch.nn
    return module(torch, forward, project=nn.Linear(width, 3 * width), out=nn.Linear(width, width))


def perceptron(torch: Any, *widths: int, activation: str = "ReLU") -> Any:
    layers = []
    for before, after in pairwise(widths):
        layers += [torch.nn.Linear(before, after), getattr(torch.nn, activation)()]
    return torch.nn.Sequential(*layers[:-1])
