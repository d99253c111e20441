"""The simulated histories through `bisect --command`, with real git and a real shell."""

import os
import random
import shlex
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from tests.scorecard import bisection_world as worlds
from tests.scorecard.bisection import _markdown, noise_shapes
from torchhound.bisection.on_demand import command_workload, open_between
from torchhound.bisection.rounds import run_to_end
from torchhound.bisection.state import read_result
from torchhound.builds.workspace import Workspace
from torchhound.settings.model import Settings

TRIALS = 15
COLUMNS = {
    "Trials": "{:.0f}",
    "Right, %": "{:.1f}",
    "Innocent blamed, %": "{:.1f}",
    "Builds": "{:.1f}",
    "Measurements": "{:.0f}",
}


def run(data: Path, trials: int = TRIALS) -> str:
    shapes = noise_shapes(data)
    with tempfile.TemporaryDirectory() as folder:
        repo = Path(folder, "repo")
        commits = _history(repo)

        def scores(scenario: worlds.Scenario) -> pd.DataFrame:
            drawn = (worlds.draw(scenario, seed, shapes[seed % len(shapes)]) for seed in range(trials))
            return pd.DataFrame([_score(world, repo, commits) for world in drawn])

        rows = {scenario.name: scores(scenario) for scenario in worlds.SCENARIOS}
        rows["**Overall**"] = pd.concat(rows.values())
        rows |= {scenario.name: scores(scenario) for scenario in worlds.UNEVEN_BUILDS}
    body = [[name, *map(str.format, COLUMNS.values(), [len(row), *row.mean()])] for name, row in rows.items()]
    return (
        f"One repository of {worlds.SIZE} commits, default settings, and the first {trials} histories of "
        "each scenario of the part `bisection`, graded as there. Builds attempted and runs of the command "
        f"are averages. Overall covers the rows above it.\n\n{_markdown(['Scenario', *COLUMNS], body)}"
    )


def _history(repo: Path) -> list[str]:
    """Commits whose one file, `position`, holds their place in the history."""
    stream = "".join(
        f"commit refs/heads/main\ncommitter Scorecard <scorecard@example.com> {position} +0000\n"
        f"data <<END\nStep {position}\nEND\nM 644 inline position\ndata <<END\n{position}\nEND\n"
        for position in range(worlds.SIZE)
    )
    git = ["git", "-C", repo]
    repo.mkdir()
    subprocess.run([*git, "init", "--quiet", "--initial-branch=main"], check=True)
    subprocess.run([*git, "fast-import", "--quiet"], input=stream, text=True, check=True)
    return subprocess.check_output([*git, "rev-list", "--reverse", "main"], text=True).split()


def _score(world: worlds.World, repo: Path, commits: list[str]) -> tuple[int, int, int, int]:
    random.seed(world.rng.random())  # the engine draws the order of a pair's arms from it
    with tempfile.TemporaryDirectory() as home, _commands(world, Path(home)) as (command, build):
        workspace = Workspace(Settings.model_construct(home=Path(home)))
        workload = command_workload(workspace.settings, command, build, higher_is_better=False)
        bisection_id = open_between(workspace, str(repo), commits[0], commits[-1], workload)
        run_to_end(workspace, bisection_id)
        result = read_result(workspace.store, bisection_id)
    ranges = [[commits.index(commit) for commit in culprit.commits] for culprit in result.culprits]
    right, wrong = world.grade((blamed[0] - 1, blamed[-1]) for blamed in ranges)
    return 100 * right, 100 * wrong, len(world.attempted), world.measurements


@contextmanager
def _commands(world: worlds.World, folder: Path) -> Iterator[tuple[str, str]]:
    """A command and a build command of shell builtins, which ask the world about their checkout."""
    questions, answers = folder / "questions", folder / "answers"
    os.mkfifo(questions)
    os.mkfifo(answers)
    replies = {"measure": world.measure, "build": lambda position: int(not world.build(position))}

    def ask(verb: str) -> str:
        to, back = shlex.quote(str(questions)), shlex.quote(str(answers))
        return f"read position < position && echo {verb} $position > {to} && read answer < {back}"

    # Opened both ways, so that no open blocks and no shell's exit is an end of file.
    with questions.open("r+b", buffering=0) as asked, answers.open("r+b", buffering=0) as answered:

        def serve() -> None:
            while words := asked.readline().decode().split():
                answered.write(f"{replies[words[0]](int(words[1]))}\n".encode())

        server = threading.Thread(target=serve)
        server.start()
        try:
            yield f"{ask('measure')} && echo $answer", f"{ask('build')} && exit $answer"
        finally:
            asked.write(b"\n")
            server.join()
