"""Small files of each kind, in the current folder."""

import json
from pathlib import Path


def write(name, document):
    Path(name).write_text(json.dumps(document, indent=1))
    return Path(name)


def metrics(file, values, name="torch-nightly", **environ):
    return write(
        file, {"name": name, "environ": {"pytorch_git_version": "a" * 40, **environ}, "metrics": values}
    )


def benchmark(name, mean, module="test_a.py", **stats):
    return {"name": name, "fullname": f"{module}::{name}", "stats": {"mean": mean, **stats}}


def pytest_run(file, *benchmarks, time=None, **machine):
    return write(file, {"machine_info": machine, "benchmarks": benchmarks, "datetime": time})


def record(model, metric, values, extra=None, **more):
    return {
        "benchmark": {"name": "suite", "extra_info": extra or {}},
        "model": {"name": model},
        "metric": {"name": metric, "benchmark_values": values, **more},
    }
