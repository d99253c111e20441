"""The suite `wide` on real torch: a build against itself, and against a copy with 20 slowed operators."""

import random
import re
import statistics
import sys
import tempfile
import threading
import zipfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.scorecard.same_build import ab
from torchhound.builds.workspace import Workspace
from torchhound.demo.repack import repack
from torchhound.demo.torch_wheel import cpu_wheel
from torchhound.report.markdown import table
from torchhound.settings.model import Settings

RUNS, PLANTS, SEED = 5, 20, 0

# Both builds get the wrappers, so that they differ only in the extra time.
WRAPPERS = """

def _plant(name, dtype, extra):
    import functools, sys, time

    torch = sys.modules["torch"]
    *path, last = name.split(".")
    owners = [functools.reduce(getattr, path, torch)] if path else [torch, torch.nn.functional, torch.Tensor]
    running = []  # one form of an operator may call another, which must not be slowed twice

    def slowed(operator):
        @functools.wraps(operator)
        def call(*arguments, **keywords):
            first = arguments[0][0] if isinstance(arguments[0], (list, tuple)) else arguments[0]
            if running or getattr(first, "dtype", None) is not getattr(torch, dtype):
                return operator(*arguments, **keywords)
            running.append(start := time.perf_counter())
            try:
                return operator(*arguments, **keywords)
            finally:
                end = start + (time.perf_counter() - start) * (1 + extra)
                while time.perf_counter() < end:
                    pass
                running.clear()

        return call

    for owner in owners:
        if hasattr(owner, last):
            setattr(owner, last, slowed(getattr(owner, last)))
"""


def series_of(case):
    """The operator and the dtype."""
    return tuple(re.match(r"(.*?)\[(\w+)", case).groups())


def planted_wheels(wheel, folder, plants):
    source = zipfile.Path(wheel, "torch/__init__.py").read_text() + WRAPPERS
    for number, extra in enumerate((0, 0.5)):
        calls = "".join(f"_plant({operator!r}, {dtype!r}, {extra})\n" for operator, dtype in plants)
        files = {"torch/__init__.py": f"{source}\n{calls}".encode()}
        yield repack(wheel, folder, f"2.13.0.dev2026010{number + 1}+cpu", files)


def draw(rows, seed=SEED):
    """Operators at random, each with one of its dtypes. A wrapper cannot slow those of quantized tensors."""
    known = sorted({series_of(row["case"]) for row in rows if row["control"]})
    plain = [(operator, dtype) for operator, dtype in known if re.fullmatch(r"b?float\d+|u?int\d+", dtype)]
    chance = random.Random(seed)
    operators = sorted({operator for operator, _ in plain if not operator.startswith(("_", "quantized."))})
    return [
        (name, chance.choice([dtype for operator, dtype in plain if operator == name]))
        for name in chance.sample(operators, PLANTS)
    ]


@contextmanager
def peak_memory():
    """Yields a list of readings, in bytes, of all the processes below this one."""
    readings, done = [], threading.Event()

    def watch():
        while not done.wait(2):
            with suppress(psutil.Error):
                readings.append(sum(each.memory_full_info().pss for each in psutil.Process().children(True)))

    threading.Thread(target=watch, daemon=True).start()
    yield readings
    done.set()


def same_build(home, wheel):
    with peak_memory() as readings:
        rows, seconds = ab(home, wheel, wheel, "--suite", "wide")
    return rows, seconds, max(readings)


def same_build_table(runs):
    def cells(rows, seconds, memory):
        cases = {row["case"] for row in rows}
        seen = [row["detectable"] for row in rows if row["verdict"] == "screened"]
        counts = (
            sum(row["verdict"] in words for row in rows)
            for words in (("regressed", "broken"), ("improved", "fixed"), ("inconclusive",))
        )
        rest = f"{statistics.median(seen):.0%}", f"{seconds:.0f}", f"{memory / 1e9:.1f}"
        return len(cases), len(seen), *counts, *rest

    header = (
        "Cases",
        "Screened",
        "Signals",
        "False gains",
        "Inconclusive",
        "Median detectable",
        "Seconds",
        "GB",
    )
    return table(header, [cells(*run) for run in runs])


def planted_table(home, wheel, plants):
    rows, seconds = ab(home, *planted_wheels(wheel, home, plants), "--suite", "wide")
    signals = {series_of(row["case"]) for row in rows if row["verdict"] in ("regressed", "broken")}
    print("planted", plants, "missed", {*plants} - signals, "other", signals - {*plants}, file=sys.stderr)
    others = ", ".join(f"`{operator}[{dtype}]`" for operator, dtype in sorted(signals - {*plants}))
    cells = len(plants), len(signals & {*plants}), others or "none", f"{seconds:.0f}"
    return table(("Planted", "Signalled", "Other signals", "Seconds"), [cells])


def run(data):
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        workspace = Workspace(Settings().model_copy(update={"home": home}))
        wheel = workspace.wheels.path(cpu_wheel(workspace).wheel)
        runs = [same_build(home, wheel) for _ in range(RUNS)]
        return f"{same_build_table(runs)}\n\n{planted_table(home, wheel, draw(runs[0][0]))}"
