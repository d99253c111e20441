"""Small compiled functions: the fixed cost of a compiled call, and flex attention."""

from importlib import import_module
from typing import Any

from .case import COMPILING, Step, case, draw, is_large, require, require_gpu
from .layers import module


def _tiny_call(torch: Any, device: str, kind: str) -> Step:
    """On four values, so the time goes to guards and wrappers. Each of a module's buffers adds a guard."""

    def forward(self: Any, x: Any) -> Any:
        for layer in self.layers:
            x = layer(x)
        return x

    def shift(self: Any, x: Any) -> Any:
        return x + self.offset

    require(torch, "2.0", "torch.compile")
    x = draw(torch, device, 4)
    if kind == "module":
        layers = torch.nn.ModuleList(module(torch, shift, offset=draw(torch, device, 4)) for _ in range(16))
        function = torch.compile(module(torch, forward, layers=layers))
    else:
        function = torch.compile(lambda x: (2 * x + 1).sin())
    leaf = x.clone().requires_grad_()
    step: Step = (
        (lambda: torch.autograd.grad(function(leaf), leaf, x)) if kind == "backward" else lambda: function(x)
    )
    step()  # Compile now, or the slow first call would make the later ones look like cached results.
    return step


def _flex_attention(torch: Any, device: str, mode: str) -> Step:
    """A causal sliding window, with capped scores."""

    def is_visible(batch: Any, head: Any, query: Any, key: Any) -> Any:
        return (key <= query) & (query - key < window)

    def capped(score: Any, batch: Any, head: Any, query: Any, key: Any) -> Any:
        return 30 * torch.tanh(score / 30)

    require(torch, "2.6" if device == "cpu" else "2.5", "flex attention")
    if mode == "train":
        require_gpu(device, "flex attention's backward pass")
    if device == "cpu" and not torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        raise NotImplementedError("flex attention needs AVX2 on a CPU")
    flex = import_module("torch.nn.attention.flex_attention")
    batch, heads, length, window = (4, 16, 4096, 1024) if is_large(device) else (1, 2, 512, 128)
    mask = flex.create_block_mask(is_visible, None, None, length, length, device=device)
    attend = torch.compile(flex.flex_attention)
    *inputs, upstream = (draw(torch, device, batch, heads, length, 64, dtype="bfloat16") for _ in range(4))
    if mode == "eval":
        return lambda: attend(*inputs, capped, mask)
    leaves = [each.requires_grad_() for each in inputs]
    return lambda: torch.autograd.grad(attend(*leaves, capped, mask), leaves, upstream)


CASES = {
    "compiled_call[function]": case("overhead eval compile float32", _tiny_call, "function", **COMPILING),
    "compiled_call[module]": case("overhead eval compile float32", _tiny_call, "module", **COMPILING),
    "compiled_call[backward]": case("overhead train compile float32", _tiny_call, "backward", **COMPILING),
    "flex_attention[window-bf16]": case(
        "operator eval compile bfloat16", _flex_attention, "eval", **COMPILING
    ),
    "flex_attention[window-backward-bf16]": case(
        "operator train compile bfloat16", _flex_attention, "train", **COMPILING
    ),
}
