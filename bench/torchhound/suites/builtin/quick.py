"""Small models and common operators, a few milliseconds each on one CPU core."""

from collections.abc import Callable
from typing import Any, TypeVar

Step = Callable[[], Any]
Function = TypeVar("Function")


def _uses_optimizer(case: Function) -> Function:
    # An optimizer imports this, which takes as long as importing torch.
    vars(case)["preload"] = ["torch._dynamo"]
    return case


def _inference(torch: Any, model: Any, inputs: Any) -> Step:
    model.eval()

    def step() -> Any:
        with torch.no_grad():
            return model(inputs)

    return step


def _training(torch: Any, model: Any, inputs: Any, optimizer: Any) -> Step:
    labels = torch.arange(len(inputs), device=inputs.device) % 10

    def step() -> Any:
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(inputs), labels)
        loss.backward()
        optimizer.step()
        return loss

    return step


def _mlp(torch: Any, device: str) -> tuple[Any, Any]:
    nn = torch.nn
    model = nn.Sequential(nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 10))
    return model.to(device), torch.randn(64, 256).to(device)


def _convnet(torch: Any, device: str) -> tuple[Any, Any]:
    nn = torch.nn
    layers = []
    for before, after in ((3, 16), (16, 32)):
        layers += [nn.Conv2d(before, after, 3, padding=1), nn.BatchNorm2d(after), nn.ReLU(), nn.MaxPool2d(2)]
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 10))
    return model.to(device), torch.randn(4, 3, 32, 32).to(device)


def _transformer(torch: Any, device: str) -> tuple[Any, Any]:
    nn = torch.nn
    encoder = nn.TransformerEncoderLayer(64, 4, 128, dropout=0.0, batch_first=True)
    model = nn.Sequential(nn.Embedding(500, 64), encoder, nn.Flatten(), nn.Linear(32 * 64, 10))
    return model.to(device), torch.randint(500, (8, 32)).to(device)


def _attention(torch: Any, device: str, shape: tuple[int, ...], dtype: Any) -> Step:
    # Drawn as float32 on the CPU, where every release draws the same numbers.
    query, key, value = (torch.randn(shape).to(device, dtype) for _ in range(3))
    return lambda: torch.nn.functional.scaled_dot_product_attention(query, key, value)


def bench_mlp_eval(torch: Any, device: str) -> Step:
    return _inference(torch, *_mlp(torch, device))


@_uses_optimizer
def bench_mlp_train(torch: Any, device: str) -> Step:
    model, inputs = _mlp(torch, device)
    return _training(torch, model, inputs, torch.optim.AdamW(model.parameters(), lr=1e-5))


def bench_convnet_eval(torch: Any, device: str) -> Step:
    return _inference(torch, *_convnet(torch, device))


@_uses_optimizer
def bench_convnet_train(torch: Any, device: str) -> Step:
    model, inputs = _convnet(torch, device)
    return _training(torch, model, inputs, torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9))


def bench_transformer_eval(torch: Any, device: str) -> Step:
    return _inference(torch, *_transformer(torch, device))


@_uses_optimizer
def bench_transformer_train(torch: Any, device: str) -> Step:
    model, inputs = _transformer(torch, device)
    return _training(torch, model, inputs, torch.optim.AdamW(model.parameters(), lr=1e-5))


def bench_attention_float32(torch: Any, device: str) -> Step:
    return _attention(torch, device, (2, 4, 128, 64), torch.float32)


def bench_attention_bfloat16_5d(torch: Any, device: str) -> Step:
    """Five dimensions, as in windowed attention, which the fused kernels do not take."""
    return _attention(torch, device, (1, 4, 4, 196, 32), torch.bfloat16)


def bench_matmul(torch: Any, device: str) -> Step:
    left, right = (torch.randn(256, 256).to(device) for _ in range(2))
    return lambda: left @ right


def bench_layer_norm(torch: Any, device: str) -> Step:
    return _inference(torch, torch.nn.LayerNorm(512).to(device), torch.randn(256, 512).to(device))


def bench_softmax(torch: Any, device: str) -> Step:
    logits = torch.randn(256, 512).to(device)
    return lambda: torch.nn.functional.softmax(logits, dim=-1)


for _case, _tags in (
    (bench_mlp_eval, "overhead eval eager float32"),
    (bench_mlp_train, "overhead train eager float32"),
    (bench_convnet_eval, "vision eval eager float32"),
    (bench_convnet_train, "vision train eager float32"),
    (bench_transformer_eval, "language eval eager float32"),
    (bench_transformer_train, "language train eager float32"),
    (bench_attention_float32, "operator eval eager float32"),
    (bench_attention_bfloat16_5d, "operator eval eager bfloat16"),
    (bench_matmul, "operator eval eager float32"),
    (bench_layer_norm, "operator eval eager float32"),
    (bench_softmax, "operator eval eager float32"),
):
    vars(_case)["tags"] = tuple(_tags.split())
