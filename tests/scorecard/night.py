"""`torchhound night` on real torch, with a stall and a missing kernel planted among harmless commits."""

import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.scorecard.same_build import NIGHTS
from torchhound.builds.workspace import Workspace
from torchhound.demo.history import Fault, TorchHistory
from torchhound.demo.index_server import serve
from torchhound.demo.torch_wheel import cpu_wheel
from torchhound.report.markdown import table
from torchhound.settings.model import PREFIX, Settings

COMMITS_A_FAULT = 8
FAULTS = (
    Fault(
        "Every 20th `layer_norm` sleeps for 10 ms",
        "torch/nn/functional.py",
        "    return torch.layer_norm(",
        "layer_norm.calls = getattr(layer_norm, 'calls', 0) + 1;"
        " layer_norm.calls % 20 or __import__('time').sleep(0.01)",
    ),
    Fault(
        "`softmax` calls an operator that has no sparse kernel",
        "torch/nn/functional.py",
        "        ret = input.softmax(dim)",
        "torch.zeros(1).to_sparse().cumsum(0)",
    ),
)


def run(data):
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        workspace = Workspace(Settings().model_copy(update={"home": home}))
        history = TorchHistory(workspace.wheels.path(cpu_wheel(workspace).wheel), home / "pytorch")
        history.publish(home / "index", NIGHTS[0])
        planted = {history.grow(COMMITS_A_FAULT, fault, random.Random()): fault for fault in FAULTS}
        history.publish(home / "index", NIGHTS[1])
        with serve(home / "index") as url:
            report = night(home, HOME=home, INDEX_URL=url, REPO=history.path)
    rows = [
        (
            incident["kind"],
            ", ".join(
                f"{each['verdict']['case']} ({each['verdict']['metric']})" for each in incident["signals"]
            ),
            "yes" if incident["id"] in report["announced"] else "no",
            "; ".join(blamed(incident, planted)) or incident["bisection"]["outcome"],
        )
        for incident in report["incidents"]
    ]
    header = "Incident", "Signals", "Announced", "Commit named"
    return table(header, rows)


def night(home, **settings):
    variables = {name: value for name, value in os.environ.items() if not name.startswith(PREFIX)}
    done = subprocess.run(
        [sys.executable, "-m", "torchhound", "night", str(NIGHTS[1]), "--format", "json"],
        env=variables | {PREFIX + name: str(value) for name, value in settings.items()},
        cwd=home,
        stdout=subprocess.PIPE,
    )
    if done.returncode not in (0, 1):
        raise SystemExit("The night failed.")
    return json.loads(done.stdout)


def blamed(incident, planted):
    for culprit in incident["bisection"]["culprits"]:
        commit, *more = culprit["commits"]
        yield (
            "a range" if more else planted[commit].subject if commit in planted else "**an innocent commit**"
        )
