"""The device, as the framework sees it."""

import contextlib
import operator
from typing import Any

from . import Message, SetUpError

# Under `backends`, with the value that every case starts from. These are PyTorch 2's defaults.
FLAGS = {
    "tf32_matmul": ("cuda.matmul", "allow_tf32", False),
    "tf32_cudnn": ("cudnn", "allow_tf32", True),
    "cudnn_benchmark": ("cudnn", "benchmark", False),
    "cudnn_deterministic": ("cudnn", "deterministic", False),
}


class Device:
    def __init__(self, framework: Any, name: str) -> None:
        self.framework = framework
        self.cuda: Any = None
        self.synchronize: Any = lambda: None
        if name.startswith("cuda") and framework is not None:
            self._open_cuda(name)
        elif hasattr(framework, "_oneflow_internal"):  # which computes on other threads, even on the CPU
            self.synchronize = framework._oneflow_internal.eager.Sync

    def totals(self) -> Message:
        """The allocator's figures, and the flags as the case left them. Not every framework has each."""
        if not self.cuda:
            return {}
        totals = {}
        with contextlib.suppress(AttributeError):
            totals["device_memory"] = self.cuda.max_memory_allocated()
            totals["device_retries"] = self.cuda.memory_stats().get("num_alloc_retries", 0)
        for name, (owner, flag, _) in FLAGS.items():
            with contextlib.suppress(AttributeError, RuntimeError):  # refused after its successor was set
                totals[name] = bool(getattr(self._backend(owner), flag))
        return totals

    def _open_cuda(self, name: str) -> None:
        cuda, index = getattr(self.framework, "cuda", None), int(name.partition(":")[2] or 0)
        if cuda is None or not cuda.is_available() or index >= cuda.device_count():
            raise SetUpError(f"{self.framework.__name__} finds no device {name}")
        cuda.set_device(index)
        cuda.synchronize()
        self.cuda, self.synchronize = cuda, cuda.synchronize
        for owner, flag, value in FLAGS.values():
            with contextlib.suppress(AttributeError, RuntimeError):
                if getattr(self._backend(owner), flag) != value:
                    setattr(self._backend(owner), flag, value)

    def _backend(self, path: str) -> Any:
        return operator.attrgetter(path)(self.framework.backends)
