"""The quick suite against itself, beside a process that computes and sweeps the caches without a pause."""

import subprocess
import sys

from tests.scorecard.same_build import on_the_cpu

NEIGHBOUR = "block = bytearray(64 << 20)\nwhile True: bytes(block); sum(range(10**6))"


def run(data):
    with subprocess.Popen([sys.executable, "-c", NEIGHBOUR]) as neighbour:
        try:
            return on_the_cpu()
        finally:
            neighbour.kill()
