"""Two `python:` builds of one CUDA torch, the second of which makes some cases worse."""

import shlex
import subprocess
import sys

SUITE = """
import os

PLANTED = "PLANTED" in os.environ
EXTRA = int(os.environ.get("PLANTED", 0))


def _matmuls(torch, device, count):
    x = torch.randn(2048, 2048, device=device, dtype=torch.bfloat16)

    def call():
        for _ in range(count):
            y = x @ x
        return y

    return call


def bench_quiet(torch, device):
    return _matmuls(torch, device, 100)


def bench_slower(torch, device):
    return _matmuls(torch, device, 100 + EXTRA)


def bench_bigger(torch, device):
    ballast = torch.empty(256 << 20 if PLANTED else 0, dtype=torch.uint8, device=device)
    call = _matmuls(torch, device, 100)
    return lambda: (call(), len(ballast))


def bench_wrong(torch, device):
    call, scale = _matmuls(torch, device, 100), 2 if PLANTED else 1
    return lambda: call() * scale
"""
PLANTED = {("slower", "latency"), ("bigger", "device_memory"), ("wrong", "output")}
SLEEP = """
def bench_sleep(torch, device):
    held = torch.zeros(1 << 20, device=device)
    return lambda: torch.cuda._sleep(100_000_000) or held
"""
MOST_OF_THE_DEVICE = """
def bench_large(torch, device):
    held = torch.empty(int(0.6 * torch.cuda.mem_get_info()[1]), dtype=torch.uint8, device=device)
    return lambda: held[:1024].zero_()
"""


def has_cuda():
    check = "import torch, sys; sys.exit(not torch.cuda.is_available())"
    return subprocess.run([sys.executable, "-c", check], capture_output=True).returncode == 0


def planted_comparison(folder, percent):
    """The arguments of `ab`, where the treatment does `percent` more work in the case `slower`."""
    (folder / "planted.py").write_text(SUITE)
    python = folder / "python"
    python.write_text(f'#!/bin/sh\nPLANTED={percent} exec {shlex.quote(sys.executable)} "$@"\n')
    python.chmod(0o755)
    return [
        f"python:{sys.executable}",
        f"python:{python}",
        "--suite",
        folder / "planted.py",
        "--device",
        "cuda",
    ]
