"""Writes pairs of outputs with this Python's torch, and prints a JSON line for each.

    python tests/measure/torch_outputs.py FOLDER

FOLDER is where the files go. Each line has a name, the expected agreement, and what `read_output` needs.
"""

import json
import sys
from pathlib import Path

import torch
from torch import nn

sys.path.append(str(Path(__file__).parents[2] / "bench/torchhound/measure"))
from worker.outputs import write_output


def last_changed(n, *shape):
    values = torch.randn(shape)
    values.view(-1)[-1] += n
    return values


def quantized_by_channel(n):
    return torch.quantize_per_channel(
        last_changed(n, 2, 3), torch.full([2], 0.1), torch.zeros(2), 0, torch.qint8
    )


# Each gives one output for 0, and a wrong one for 1.
KINDS = {
    "0-d": lambda n: torch.tensor(1.0 + n),
    "empty": lambda n: torch.zeros(0, n),
    "int64": lambda n: torch.tensor([2**62 + n]),
    "uint64": lambda n: torch.tensor([2**64 - 1 - n], dtype=torch.uint64),
    "bool": lambda n: torch.tensor([True, bool(n)]),
    "bfloat16": lambda n: last_changed(n, 9).bfloat16(),
    "float8": lambda n: last_changed(n, 9).to(torch.float8_e4m3fn),
    "conj": lambda n: torch.tensor([1 + n * 1j]).conj(),
    "requires_grad": lambda n: nn.Parameter(last_changed(n, 9)) * 2,
    "transposed": lambda n: last_changed(n, 300, 200).T,
    "mkldnn": lambda n: last_changed(n, 3, 2).to_mkldnn() if torch.backends.mkldnn.is_available() else n,
    "sparse": lambda n: last_changed(n, 3, 2).to_sparse(),
    "large coo": lambda n: torch.sparse_coo_tensor([[7, 5, 5]], [1.0, 2.0, 3.0 + n], [10**12]),
    "large csr": lambda n: last_changed(n, 300, 300).to_sparse_csr(),
    "large csc": lambda n: last_changed(n, 300, 300).to_sparse_csc(),
    "quantized": lambda n: torch.quantize_per_tensor(last_changed(n, 9), 0.1, 0, torch.qint8),
    "quantized by channel": quantized_by_channel,
    "nested": lambda n: torch.nested.nested_tensor([torch.ones(2), last_changed(n, 3)]),
    "jagged": lambda n: torch.nested.nested_tensor([torch.ones(2), last_changed(n, 3)], layout=torch.jagged),
    "return_types": lambda n: last_changed(9 * n, 2, 3).max(1),
    "size and dtype": lambda n: (torch.Size([1]), torch.device("cpu"), [torch.half, torch.float][n]),
    "sampled": lambda n: last_changed(n, 2100, 2100),
    "sampled ints": lambda n: last_changed(2 * n, 2100, 2100).int(),
    "causal mask": lambda n: last_changed(n, 64, 64) + torch.full((64, 64), -1e9).triu(1),
}


def layer(module, *shape):
    def run(dtype):
        return module.to(dtype)(torch.randn(shape).to(dtype))

    return run


def gradients(dtype):
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.Tanh()).to(dtype)
    model(torch.randn(8, 3, 16, 16).to(dtype)).square().mean().backward()
    return [each.grad for each in model.parameters()]


def product(dtype):
    return torch.randn(256, 512).to(dtype) @ torch.randn(512, 256).to(dtype)


# Each runs in float32, and in float64 as a reference.
OPERATORS = {
    "matmul": product,
    "relu": lambda dtype: (product(dtype) - 60).relu(),
    "softmax": lambda dtype: product(dtype).softmax(-1),
    "loss": lambda dtype: nn.functional.cross_entropy(product(dtype), torch.arange(256)),
    "cumsum": lambda dtype: product(dtype).cumsum(1),
    "fft": lambda dtype: torch.view_as_real(torch.fft.fft(product(dtype))),
    "conv": lambda dtype: layer(nn.Conv2d(16, 32, 3), 4, 16, 32, 32)(dtype),
    "lstm": lambda dtype: layer(nn.LSTM(32, 32), 20, 4, 32)(dtype)[0],
    "transformer": lambda dtype: layer(nn.TransformerEncoderLayer(64, 4, 128, 0), 16, 4, 64)(dtype),
    "gradients": gradients,
}


def seeded(make, argument):
    torch.manual_seed(0)
    return make(argument)


def pairs():
    for name, make in KINDS.items():
        yield name, "same", seeded(make, 0), seeded(make, 0)
        yield f"wrong {name}", "different", seeded(make, 0), seeded(make, 1)
    yield "meta", "uncompared", torch.ones(2, device="meta"), torch.ones(2, device="meta")
    for name, make in OPERATORS.items():
        reference = seeded(make, torch.float64)
        reference = [each.float() for each in reference] if name == "gradients" else reference.float()
        for threads, mkldnn in ((1, True), (3, False)):
            torch.set_num_threads(threads)
            with torch.backends.mkldnn.flags(enabled=mkldnn):
                yield f"{name} on {threads} threads", "same", reference, seeded(make, torch.float32)


if __name__ == "__main__":
    for name, expected, *outputs in pairs():
        written = []
        for arm, output in enumerate(outputs):
            path = Path(sys.argv[1], f"{name}.{arm}")
            with path.open("wb") as file:
                written.append((write_output(output, file), str(path)))
        print(json.dumps({"name": name, "expected": expected, "written": written}))
