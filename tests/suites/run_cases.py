"""Runs the full suite's cases in this one process, with this Python's torch. Prints a JSON line for each.

    python tests/suites/run_cases.py DEVICE [REGEX]

REGEX is searched for in each case's name followed by its tags. The exit status is 1 if a case fails.
"""

import gc
import importlib
import json
import re
import sys
import time
import traceback
from pathlib import Path

import torch

sys.path.append(str(Path(__file__).parents[2] / "bench/torchhound/suites/builtin"))


def leaves(value):
    if isinstance(value, list | tuple):
        return [leaf for each in value for leaf in leaves(each)]
    return [value] if isinstance(value, torch.Tensor) else []


def run(case, device):
    torch.manual_seed(0)
    start = time.perf_counter()
    call = case(torch, device)
    for _ in range(1 if getattr(case, "cold", False) else 3):
        last = time.perf_counter()
        outputs = leaves(call())
        sound = [bool(each.isfinite().all() and each.any()) for each in outputs]
        end = time.perf_counter()
    assert all(sound), "an output is all zeros, or not finite"
    assert all(each.device.type == device for each in outputs), "an output is on another device"
    return {
        "status": "ok",
        "outputs": len(outputs),
        "call": round(end - last, 6),
        "all": round(end - start, 2),
    }


def main(device, pattern=""):
    failed = False
    for name, case in vars(importlib.import_module("full")).items():
        name = name.removeprefix("bench_")
        if (
            hasattr(case, "tags")
            and not name.startswith("_")
            and re.search(pattern, " ".join((name, *case.tags)))
        ):
            try:
                result = run(case, device)
            except NotImplementedError as error:
                result = {"status": "unsupported", "detail": str(error)}
            except Exception as error:
                traceback.print_exc()
                failed, result = True, {"status": "failed", "detail": repr(error)[:300]}
            print(json.dumps({"case": name} | result), flush=True)
            if device != "cpu":  # a GPU's models are large, and a collection takes longer than a CPU's case
                gc.collect()
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
