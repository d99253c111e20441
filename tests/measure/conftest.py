import textwrap

import pytest

from tests import toy
from torchhound.builds.workspace import Workspace
from torchhound.comparisons.comparison import plan_comparison
from torchhound.measure.experiment import open_runner


@pytest.fixture
def plan(tmp_path):
    """A job for a suite's text, on two builds of `toy` whose `NEW` tells them apart."""

    def make(suite, control="", treatment="", **options):
        (tmp_path / "cases.py").write_text(f"import os, sys, time, toy\n{textwrap.dedent(suite)}")
        wheels = [
            str(toy.make_wheel(tmp_path, version, f"{toy.source()}\nNEW = {version == '2'}\n{code}"))
            for version, code in (("1", control), ("2", treatment))
        ]
        return plan_comparison(Workspace(), "run", *wheels, suite="cases.py", **options)

    return make


@pytest.fixture
def one_pair(plan):
    def measure(*arguments, **options):
        with open_runner(plan(*arguments, **options), Workspace()) as (runner, _):
            return runner.pair(runner.cases())

    return measure
