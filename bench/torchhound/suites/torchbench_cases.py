"""The start of a TorchBench checkout's suite file. It imports a model only in the process that runs it."""

import importlib
import sys
from collections.abc import Callable
from typing import Any

_INSTANTIATOR = "torchbenchmark.util.experiment.instantiator"
_TIMEOUT = 900  # loading a model may download its weights

# TorchBench skips a test by raising NotImplementedError, so the worker must count its code as the suite's.
suite_folders: list[str] = []


def register(checkout: str, cases: list[tuple[str, str, str, dict[str, Any]]]) -> None:
    sys.path.insert(0, checkout)
    suite_folders.append(checkout)
    for name, model, test, options in cases:
        case = globals()[f"bench_{name}"] = _case(model, test)
        vars(case).update(options, preload=[_INSTANTIATOR], timeout=_TIMEOUT)


def _case(model: str, test: str) -> Callable[..., Any]:
    def case(torch: Any, device: str) -> Any:
        instantiator = importlib.import_module(_INSTANTIATOR)
        kind = device.partition(":")[0]  # models take no device index, and ours is the current device
        config = instantiator.TorchBenchModelConfig(
            name=model, test=test, device=kind, batch_size=None, extra_args=[]
        )
        # TorchBench's own loader prints why a model does not import, and exits.
        importlib.import_module(f"torchbenchmark.models.{model}")
        return instantiator.load_model(config).invoke

    return case
