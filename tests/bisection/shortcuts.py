"""Cheaper stand-ins for timing and installing, for the tests of what a bisection decides."""

import json
import math
import random
import subprocess
import sysconfig
import venv
import zipfile
from contextlib import contextmanager
from pathlib import Path
from urllib.request import url2pathname

from torchhound.bisection.samplers import SuiteSampler, Trial
from torchhound.builds.uv import Uv

# Programs that print a case's cost. The first is for `Library`, and the second for `toy.source`.
LIBRARY_COST = "import toy; print(toy.cost())"
TOY_COST = "import toy; spun = []; toy.spin = spun.append; toy.{function}(); print(sum(spun))"


def ask_in_place_of_timing(patch, program=LIBRARY_COST, noise=0.005):
    """Make a bisection's pairs from what `program` prints in each build's environment, plus noise."""
    costs, chance = {}, random.Random(0)

    def cost(build, case, workspace):
        code = program.format(function="rest" if case == "rest" else "work")
        if (build.id, code) not in costs:
            with workspace.environments.open(build) as environment:
                done = subprocess.run([environment.python, "-I", "-c", code], capture_output=True, text=True)
            costs[build.id, code] = None if done.returncode else float(done.stdout)
        return costs[build.id, code]

    @contextmanager
    def open_pairs(sampler, control, treatment, progress):
        arms = sampler.locked_arms(control, treatment)

        def trial(signal):
            old, new = (cost(build, signal.case, sampler.workspace) for build in arms)
            errors = tuple("" if each else "it fails" for each in (old, new))
            if signal.failures:
                return Trial(bool(errors[1]) - bool(errors[0]), errors)
            return Trial(math.log(new / old) + chance.gauss(0, noise) if old and new else None, errors)

        yield lambda signals: list(map(trial, signals))

    patch.setattr(SuiteSampler, "open", open_pairs)
    patch.setattr(SuiteSampler, "counts", lambda *_: ())
    patch.setattr(SuiteSampler, "executed_files", lambda *_: {"toy/core.py"})
    patch.setattr("torchhound.bisection.cases.explain_culprit", lambda *_: {})


def measure_each_pair_of_builds_once(patch):
    """Repeat the first real pair of any two builds. Only for signals that noise cannot affect."""
    real_open, trials = SuiteSampler.open, {}

    @contextmanager
    def open_pairs(sampler, control, treatment, progress):
        def take_pair(signals):
            key = control.id, treatment.id, tuple(signals)
            if key not in trials:
                with real_open(sampler, control, treatment, progress) as take_real_pair:
                    trials[key] = take_real_pair(signals)
            return trials[key]

        yield take_pair

    patch.setattr(SuiteSampler, "open", open_pairs)


def unzip_in_place_of_uv(patch, releases=None):
    """Install by unzipping each wheel that is a file or in the folder `releases`. uv installs the rest."""
    real_install = Uv.install

    def create_environment(_, folder):
        venv.create(folder, symlinks=True)
        return folder / "bin" / "python"

    def wheel_of(requirement):
        if " @ file://" in requirement:
            return Path(url2pathname(requirement.partition(" @ file://")[2]))
        return releases and next(releases.glob(f"{requirement.replace('==', '-')}-*.whl"), None)

    def install(uv, python, requirements, *more):
        wheels = list(map(wheel_of, requirements))
        if not all(wheels):
            return real_install(uv, python, requirements, *more)
        packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(python.parent.parent)}))
        for wheel in wheels:
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(packages)
            (info,) = packages.glob(f"{wheel.name.partition('-')[0]}-*.dist-info")
            (info / "direct_url.json").write_text(json.dumps({"url": wheel.as_uri()}))
        return None

    patch.setattr(Uv, "create_environment", create_environment)
    patch.setattr(Uv, "install", install)
