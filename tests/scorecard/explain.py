"""Whether `ab --explain` puts a planted function or operator first, beside a busy process."""

import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import torchhound.suites.builtin
from tests.scorecard.busy import NEIGHBOUR
from torchhound.builds.workspace import Workspace
from torchhound.comparisons.comparison import plan_comparison
from torchhound.demo.torch_wheel import cpu_wheel
from torchhound.explanations.explain import explain
from torchhound.records.results import Case
from torchhound.report.markdown import table
from torchhound.settings.model import Settings

SEED = 1
SHARES = (0.05, 0.05, 0.1, 0.2)
QUICK = Path(torchhound.suites.builtin.__file__).with_name("quick.py")

# Each is the body of the function `planted`, whose time grows with SIZE.
FUNCTIONS = {
    "busy loop": "total = 0\n    for number in range(SIZE):\n        total += number * number",
    "small calls": "for number in range(SIZE):\n        _is_odd(number)",
    "sleep": "__import__('time').sleep(SIZE * 1e-7)",
    "C function": "sum(range(SIZE))",
}
OPERATORS = {
    "aten::sort": "_VALUES[:SIZE].sort()",
    "aten::isfinite": "_VALUES[:SIZE].isfinite()",
    "aten::cumsum": "_VALUES[:SIZE].cumsum(0)",
}
PLANT = """

SIZE = {size}

def _is_odd(number):
    return number & 1

def planted():
    {body}
"""
VALUES = "\n_VALUES = __import__('torch').arange(1 << 20).float().sin()\n"

# The cases with no torch use pure-Python packages of the standard library, copied into the build.
PLAIN_SUITE = """
import own_tomllib, own_difflib

def bench_toml():
    text = "".join(f'[t{n}]\\nname = "x{n}"\\nsizes = [1, 2.5, {n}]\\n' for n in range(100))
    return lambda: own_tomllib.loads(text)

def bench_diff():
    old = [f"line {n % 37} of {n % 11}" for n in range(600)]
    new = [line + "!" * (n % 9 == 0) for n, line in enumerate(old)]
    return lambda: list(own_difflib.unified_diff(old, new))
"""


class Site(NamedTuple):
    """`planted()` is inserted before the first line of `file` that starts with `before`."""

    case: str
    file: str
    before: str


PLAIN_SITES = (
    Site("toml", "own_tomllib/_parser.py", '    src = s.replace("\\r\\n", "\\n")'),
    Site("diff", "own_difflib.py", "        la, lb = len(self.a), len(self.b)"),
)
TORCH_SITES = (
    Site("convnet_eval", "torch/nn/functional.py", "    return torch.batch_norm("),
    Site("transformer_train", "torch/nn/functional.py", "    return torch.layer_norm("),
    Site("convnet_train", "torch/nn/modules/linear.py", "        return F.linear(input, self.weight"),
)

# Prints the SIZE at which the plant adds a share to the case's time, by timing both with no profiler.
CALIBRATE = """
import cProfile, importlib, inspect, runpy, sys, timeit
suite, case, module, share = sys.argv[1:]
bench, module = runpy.run_path(suite)["bench_" + case], importlib.import_module(module)
call = bench(sys.modules["torch"], "cpu") if inspect.signature(bench).parameters else bench()
best = lambda function: min(timeit.repeat(function, number=1, repeat=40))
with cProfile.Profile() as profile:
    call()
calls = next(each.callcount for each in profile.getstats() if each.code is module.planted.__code__)
planted, module.planted = module.planted, lambda: None
wanted = best(call) * float(share) / calls
for _ in range(8):
    module.SIZE = max(1, round(module.SIZE * wanted / best(planted)))
print(module.SIZE)
"""


class Trial(NamedTuple):
    group: str
    site: Site
    plant: str = ""
    share: float = 0


def trials(seed=SEED):
    rng = random.Random(seed)
    groups = (
        ("Functions, with no torch", PLAIN_SITES, [*FUNCTIONS] * 2),
        ("Functions, on torch", TORCH_SITES, [*FUNCTIONS, *rng.sample([*FUNCTIONS], 2)]),
        ("Operators, on torch", TORCH_SITES, [*OPERATORS] * 2),
    )
    planted = [
        Trial(group, rng.choice(sites), plant, SHARES[number % len(SHARES)])
        for group, sites, plants in groups
        for number, plant in enumerate(rng.sample(plants, len(plants)))
    ]
    return [*planted, *(Trial("Equal builds", site) for site in (*PLAIN_SITES, *TORCH_SITES) * 2)]


def prepare(folder):
    """An environment with torch and the two copied packages, which every trial links to."""
    workspace = Workspace(Settings().model_copy(update={"home": folder / "home"}))
    with workspace.environments.open(cpu_wheel(workspace)) as environment:
        _link(environment.python.parents[1], folder / "control")
    library, packages = Path(os.__file__).parent, _packages(folder / "control")
    shutil.copytree(library / "tomllib", packages / "own_tomllib")
    shutil.copy(library / "difflib.py", packages / "own_difflib.py")
    (folder / "plain.py").write_text(PLAIN_SUITE)


def run_trial(folder, trial):
    treatment = folder / "treatment"
    shutil.rmtree(treatment, ignore_errors=True)
    _link(folder / "control", treatment)
    suite = folder / "plain.py" if trial.site in PLAIN_SITES else QUICK
    builds = [f"python:{each / 'bin/python'}" for each in (folder / "control", treatment)]
    if trial.plant:
        _plant(treatment, trial, suite)
    with _busy_neighbour():
        names = (_with_ab if trial.plant else _without_a_verdict)(folder, builds, suite, trial.site.case)
    wanted = trial.plant if trial.plant in OPERATORS else "planted ("
    is_right = bool(names) and names[0].startswith(wanted) if trial.plant else not names
    print(trial.site.case, trial.plant, trial.share, is_right, names, file=sys.stderr)
    return {"group": trial.group, "right": is_right, "rows": len(names)}


def summary(results):
    groups = {each["group"]: [one for one in results if one["group"] == each["group"]] for each in results}
    rows = [
        [
            group,
            len(found),
            sum(each["right"] for each in found),
            f"{statistics.mean(each['rows'] for each in found):.1f}",
        ]
        for group, found in groups.items()
    ]
    return table(["Planted", "Trials", "Right", "Changes shown, mean"], rows)


def run(data):
    with tempfile.TemporaryDirectory() as folder:
        prepare(Path(folder))
        return summary([run_trial(Path(folder), trial) for trial in trials()])


def _with_ab(folder, builds, suite, case):
    variables = {name: value for name, value in os.environ.items() if not name.startswith("TORCHHOUND_")}
    variables |= {"TORCHHOUND_HOME": str(folder / "home"), "TORCHHOUND_JUDGING__MAX_PAIRS": "6"}
    options = ["--suite", str(suite), "-k", case, "--explain", "--format", "json"]
    command = [sys.executable, "-m", "torchhound", "ab", *builds, *options]
    done = subprocess.run(command, env=variables, cwd=folder, capture_output=True, text=True)
    if done.returncode not in (0, 1):
        raise SystemExit(done.stderr)
    return [change["name"] for each in json.loads(done.stdout)["explanations"] for change in each["changes"]]


def _without_a_verdict(folder, builds, suite, case):
    """`ab` would not profile a case that is unchanged."""
    workspace = Workspace(Settings().model_copy(update={"home": folder / "home"}))
    job = plan_comparison(workspace, f"equal-{time.time()}", *builds, suite=str(suite))
    (found,) = explain(job, workspace, [(Case(case), "latency")])
    if found.problem:
        raise SystemExit(found.problem)
    return [change.name for change in found.changes]


def _plant(environment, trial, suite):
    path, before = _packages(environment) / trial.site.file, trial.site.before
    source, indent = path.read_text(), before.removesuffix(before.lstrip())
    assert f"\n{before}" in source, trial.site
    source = source.replace(f"\n{before}", f"\n{indent}planted()\n{before}", 1)
    source += VALUES if trial.plant in OPERATORS else ""

    def write(size):
        path.unlink()  # it is linked to the control's
        path.write_text(source + PLANT.format(size=size, body=(FUNCTIONS | OPERATORS)[trial.plant]))

    write(1000)
    module = trial.site.file.removesuffix(".py").replace("/", ".")
    arguments = ["-B", "-c", CALIBRATE, suite, trial.site.case, module, str(trial.share)]
    variables = os.environ | {"OMP_NUM_THREADS": "1"}
    write(int(subprocess.check_output([environment / "bin/python", *arguments], env=variables)))


def _link(environment, copy):
    shutil.copytree(environment, copy, symlinks=True, copy_function=os.link)


def _packages(environment):
    return next(environment.glob("lib/python*/site-packages"))


@contextmanager
def _busy_neighbour():
    with subprocess.Popen([sys.executable, "-c", NEIGHBOUR]) as neighbour:
        try:
            yield
        finally:
            neighbour.kill()
