"""The inference and training steps that every model goes through."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

from .case import Step, is_large


@dataclass(frozen=True)
class Task:
    """A model and one batch, on the CPU."""

    model: Any
    inputs: tuple[Any, ...]
    loss: Any = None
    """A function of the model's output and of the targets."""
    targets: tuple[Any, ...] = ()
    optimizer: str = "AdamW"
    momentum: float = 0


# Takes torch, whether the sizes are to be realistic, and a batch size or None for the model's own.
Recipe = Callable[[Any, bool, int | None], Task]


def inference(torch: Any, device: str, recipe: Recipe, backend: str, dtype: str, batch: int | None) -> Step:
    task = recipe(torch, is_large(device), batch)
    inputs, kind = _moved(torch, task.inputs, device, dtype), getattr(torch, dtype)
    model = _with_backend(torch, task.model.to(device).eval(), backend, inputs)

    def step() -> Any:
        with torch.no_grad(), _autocast(torch, device, dtype):
            output = model(*inputs)
        # Outputs are compared within the tolerance of their type, so use the type they were computed in.
        return [each.to(kind) for each in (output if isinstance(output, tuple) else (output,))]

    return step


def training(torch: Any, device: str, recipe: Recipe, backend: str, dtype: str, batch: int | None) -> Step:
    task = recipe(torch, is_large(device), batch)
    return training_step(torch, device, task, _with_backend(torch, task.model.to(device), backend, ()), dtype)


def training_step(torch: Any, device: str, task: Task, model: Any, dtype: str) -> Step:
    """Returns the loss and the gradient's norm, so that a wrong backward pass is detected too."""
    inputs, kind = _moved(torch, task.inputs, device, dtype), getattr(torch, dtype)
    targets = [each.to(device) for each in task.targets]
    parameters = list(model.parameters())
    momentum = {"momentum": task.momentum} if task.momentum else {}
    # The rate is tiny, because a model that has learnt its one batch has gradients full of slow denormals.
    optimizer = getattr(torch.optim, task.optimizer)(parameters, lr=1e-6, **momentum)

    def step() -> Any:
        optimizer.zero_grad()
        with _autocast(torch, device, dtype):
            loss = task.loss(model(*inputs), *targets)
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_([each for each in parameters if not each.grad.is_sparse], 1.0)
        optimizer.step()
        return loss.detach().to(kind), norm.to(kind)

    return step


def _moved(torch: Any, inputs: tuple[Any, ...], device: str, dtype: str) -> tuple[Any, ...]:
    return tuple(
        each.to(device, getattr(torch, dtype) if each.is_floating_point() else None) for each in inputs
    )


def _autocast(torch: Any, device: str, dtype: str) -> Any:
    return (
        nullcontext()
        if dtype == "float32"
        else torch.autocast(device.partition(":")[0], getattr(torch, dtype))
    )


def _with_backend(torch: Any, model: Any, backend: str, inputs: tuple[Any, ...]) -> Any:
    if backend == "eager":
        return model
    if backend == "compile":
        if not hasattr(torch, "compile"):
            raise NotImplementedError("the build has no torch.compile")
        return torch.compile(model)
    if not hasattr(getattr(torch, "jit", None), "freeze"):
        raise NotImplementedError("the build has no TorchScript")
    with torch.no_grad():
        frozen = torch.jit.freeze(torch.jit.trace(model, inputs, check_trace=False))
        frozen(*inputs)  # its first calls profile and optimize
    return frozen
