"""Single operators, at sizes where the kernel outweighs its dispatch."""

from functools import partial
from typing import Any

from .case import Case, Step, case, draw, is_large


def _pass(torch: Any, mode: str, function: Any, *inputs: Any) -> Step:
    """The forward pass alone, or with the backward pass, which gives the inputs' gradients."""
    if mode == "eval":
        return lambda: function(*inputs)
    leaves = [each.requires_grad_() for each in inputs]
    output = function(*leaves)
    upstream = torch.randn(output.shape).to(output)
    return lambda: torch.autograd.grad(function(*leaves), leaves, upstream)


def _matmul(torch: Any, device: str, mode: str, dtype: str, kind: str) -> Step:
    size = 4096 if is_large(device) else 384 if dtype == "float32" else 128
    shapes = {
        "square": ((size, size), (size, size)),
        "batched": ((64, size // 8, size // 8), (64, size // 8, size // 8)),
        "vector": ((4 * size, 2 * size), (2 * size,)),
    }
    return _pass(
        torch, mode, torch.matmul, *(draw(torch, device, *each, dtype=dtype) for each in shapes[kind])
    )


def _conv2d(torch: Any, device: str, mode: str, dtype: str, kind: str) -> Step:
    batch, channels, size = (64, 128, 56) if is_large(device) else (2, 64, 28)
    groups = channels if kind == "depthwise" else 1
    layout = torch.channels_last if kind == "channels_last" else torch.contiguous_format
    images, weight = (
        draw(torch, device, *shape, dtype=dtype).contiguous(memory_format=layout)
        for shape in ((batch, channels, size, size), (channels, channels // groups, 3, 3))
    )
    return _pass(torch, mode, partial(torch.nn.functional.conv2d, padding=1, groups=groups), images, weight)


def _attention(torch: Any, device: str, mode: str, dtype: str, kind: str) -> Step:
    batch, heads, length = (4, 16, 2048) if is_large(device) else (1, 2, 128)
    mask = (torch.rand(length, length) < 0.9).to(device) if kind == "masked" else None
    attend = partial(torch.nn.functional.scaled_dot_product_attention, attn_mask=mask, is_causal=mask is None)
    inputs = (draw(torch, device, batch, heads, length, 64, dtype=dtype) for _ in range(3))
    return _pass(torch, mode, attend, *inputs)


def _normalization(torch: Any, device: str, mode: str, dtype: str, kind: str) -> Step:
    functional = torch.nn.functional
    batch, channels, size = (64, 256, 32) if is_large(device) else (4, 64, 32)
    functions = {
        "batch": lambda x, weight, bias: functional.batch_norm(x, None, None, weight, bias, training=True),
        "group": lambda x, weight, bias: functional.group_norm(x, 32, weight, bias),
        "layer": lambda x, weight, bias: functional.layer_norm(
            x.view(-1, channels), (channels,), weight, bias
        ),
    }
    shapes = (batch, channels, size, size), (channels,), (channels,)
    return _pass(torch, mode, functions[kind], *(draw(torch, device, *each, dtype=dtype) for each in shapes))


def _reduction(torch: Any, device: str, mode: str, dtype: str, kind: str) -> Step:
    size = 8192 if is_large(device) else 768
    functions = {
        "sum_inner": lambda x: x.sum(1),
        "sum_outer": lambda x: x.sum(0),
        "var_mean": lambda x: torch.var_mean(x, 1),
        "topk": lambda x: x.topk(16).values,
    }
    return _pass(torch, mode, functions[kind], draw(torch, device, size, size, dtype=dtype))


def _indexing(torch: Any, device: str, mode: str, dtype: str, kind: str) -> Step:
    rows, width = (65536, 512) if is_large(device) else (4096, 64)
    table, index = draw(torch, device, rows, width, dtype=dtype), torch.randint(rows, (rows,)).to(device)
    functions = {
        "rows": lambda x: x[index],
        "mask": lambda x: x[x > 0],
        "index_add": lambda x: x.index_add(0, index, x),
    }
    return _pass(torch, mode, functions[kind], table)


def _cat(torch: Any, device: str, mode: str, dtype: str, kind: str) -> Step:
    size = 2048 if is_large(device) else 256
    dtypes = (dtype, "bfloat16", "float16", "int64") if kind == "promotion" else (dtype,) * 4
    pieces = (draw(torch, device, size, size, dtype=each) for each in dtypes)
    return _pass(torch, mode, lambda *tensors: torch.cat(tensors, 1), *pieces)


def _operator_case(set_up: Any, variant: str) -> Case:
    mode = "train" if "-backward" in variant else "eval"
    dtype = "bfloat16" if "-bf16" in variant else "float32"
    return case(f"operator {mode} eager {dtype}", set_up, mode, dtype, variant.partition("-")[0])


# Variants are written KIND[-backward][-bf16].
CASES = {
    f"{name}[{variant}]": _operator_case(set_up, variant)
    for name, set_up, variants in (
        ("matmul", _matmul, "square square-bf16 batched vector"),
        ("conv2d", _conv2d, "dense dense-backward channels_last depthwise"),
        ("attention", _attention, "causal-bf16 causal-backward masked"),
        ("norm", _normalization, "batch-backward group layer-backward"),
        ("reduce", _reduction, "sum_inner sum_outer var_mean topk"),
        ("index", _indexing, "rows mask index_add"),
        ("cat", _cat, "same promotion"),
    )
    for variant in variants.split()
}
