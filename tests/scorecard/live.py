"""Two commits compared live, by torchhound, asv and pyperf: what each finds, gets wrong and costs."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from tests.scorecard.peers import ASV, PYPERF
from tests.scorecard.planted import EXTRA_WORK, PACKAGE, Planted, plant
from torchhound.builds.pip_settings import pip_settings

CASES = 20
SLOWED = 2
OUR_ROUNDS = 10
ASV_ROUNDS = 3
PYPERF_ROUNDS = 1


@dataclass(frozen=True)
class Answer:
    """What one tool, at one threshold, said about one comparison."""

    tool: str
    slower: set[str]
    otherwise_flagged: set[str]
    seconds: float


@dataclass
class Tally:
    rounds: int = 0
    found: int = 0
    mistakes: int = 0
    seconds: float = 0.0

    def add(self, answer: Answer, slowed: set[str]) -> None:
        self.rounds += 1
        self.found += len(answer.slower & slowed)
        self.mistakes += len(answer.slower - slowed) + len(answer.otherwise_flagged)
        self.seconds += answer.seconds


Tool = Callable[[Planted, Path, bool], Iterator[Answer]]


def run(
    data: Path | None = None,
    *,
    our_rounds: int = OUR_ROUNDS,
    asv_rounds: int = ASV_ROUNDS,
    pyperf_rounds: int = PYPERF_ROUNDS,
    cases: int = CASES,
    fast: bool = False,
) -> str:
    """`fast` cuts the peers' measuring short. It is for trying the harness, and its figures mean nothing."""
    rounds: dict[Tool, int] = {torchhound: our_rounds, asv: asv_rounds, pyperf: pyperf_rounds}
    tallies: dict[str, Tally] = {}
    for seed in range(max(rounds.values())):
        for tool in (tool for tool in rounds if seed < rounds[tool]):
            print(f"Live: {tool.__name__}, round {seed + 1} of {rounds[tool]}", file=sys.stderr)
            with tempfile.TemporaryDirectory(prefix="scorecard-") as scratch:
                planted = plant(Path(scratch, "repo"), cases, SLOWED, seed)
                for answer in tool(planted, Path(scratch), fast):
                    tallies.setdefault(answer.tool, Tally()).add(answer, planted.slowed)
                    print(f"  {answer.tool}: {tallies[answer.tool]}", file=sys.stderr)
    return _table(tallies, cases)


def _table(tallies: dict[str, Tally], cases: int) -> str:
    lines = [
        "| Tool | Comparisons | Slowdowns found | Mistakes | Mistakes in each | Seconds for each |",
        "|---" * 6 + "|",
        *(
            f"| {tool} | {tally.rounds} | {tally.found} of {SLOWED * tally.rounds} | {tally.mistakes} "
            f"| {tally.mistakes / tally.rounds:.1f} | {tally.seconds / tally.rounds:.0f} |"
            for tool, tally in tallies.items()
        ),
        "",
        f"A comparison has {cases} pure-Python cases of about 1 to 4 ms, "
        f"{SLOWED} of them given {EXTRA_WORK - 1:.0%} more work. "
        "A mistake is any other case flagged either way, or a slowed case called faster. "
        "A peer's two rows judge the same measurements. Seconds are wall time: ours include building both "
        "commits and their environments, asv's only the builds, and pyperf's neither.",
    ]
    return "\n".join(lines)


def torchhound(planted: Planted, scratch: Path, fast: bool) -> Iterator[Answer]:
    suite = scratch / "suite.py"
    _write_suite(suite, planted, "def bench_{case}():\n    return {package}.{case}\n")
    builds = [f"git:{planted.repo}@{commit}" for commit in (planted.control, planted.treatment)]
    command = [sys.executable, "-m", "torchhound", "ab", *builds, "--suite", suite, "--format", "json"]
    start = time.monotonic()
    output = _call(command, scratch, {"TORCHHOUND_HOME": str(scratch / "home")}, statuses=(0, 1))
    seconds = time.monotonic() - start
    rows = json.loads(output)["rows"]
    _require({row["case"] for row in rows}, planted, output)
    flagged = [row for row in rows if row["verdict"] not in {"unchanged", "inconclusive"}]
    slower = [row for row in flagged if (row["metric"], row["verdict"]) == ("latency", "regressed")]
    others = {row["case"] for row in flagged if row not in slower}
    yield Answer("torchhound", {row["case"] for row in slower}, others, seconds)


def asv(planted: Planted, scratch: Path, fast: bool) -> Iterator[Answer]:
    _write_asv_project(planted, scratch)
    # asv keeps its machine file in the home folder. Moving that hides pip's files, hence the variables.
    variables = {f"PIP_{key.upper().replace('-', '_')}": value for key, value in pip_settings().items()}
    variables["HOME"] = str(scratch)
    program, commits = [ASV.python(), "-m", "asv"], [planted.control, planted.treatment]
    _call([*program, "machine", "--yes"], scratch, variables)
    _call([*program, "setup"], scratch, variables, statuses=(0, 1))  # it exits with 1 on success too
    hurry = ["--attribute", "rounds=1", "--attribute", "repeat=5"] if fast else []
    start = time.monotonic()
    _call([*program, "continuous", *hurry, *commits], scratch, variables, statuses=(0, 1))
    seconds = time.monotonic() - start
    # `compare` applies the test of `continuous` to the samples that it stored.
    for label, options in (("default", []), ("`--factor 1.02`", ["--factor", "1.02"])):
        output = _call([*program, "compare", *options, *commits], scratch, variables)
        rows = re.findall(r"^\| *([-+]?) *\|.*\| *~?[\d.]+ *\| cases\.time_(\w+)", output, re.MULTILINE)
        _require({case for _, case in rows}, planted, output)
        slower, faster = ({case for mark, case in rows if mark == sign} for sign in "+-")
        yield Answer(f"{ASV}, {label}", slower, faster, seconds)


def _write_asv_project(planted: Planted, scratch: Path) -> None:
    (scratch / "benchmarks").mkdir()
    (scratch / "benchmarks" / "__init__.py").touch()
    _write_suite(scratch / "benchmarks" / "cases.py", planted, "def time_{case}():\n    {package}.{case}()\n")
    settings = {
        "version": 1,
        "project": PACKAGE,
        "repo": str(planted.repo),
        "branches": ["main"],
        "environment_type": "virtualenv",
    }
    (scratch / "asv.conf.json").write_text(json.dumps(settings))


def pyperf(planted: Planted, scratch: Path, fast: bool) -> Iterator[Answer]:
    python, results = PYPERF.python(), []
    start = time.monotonic()
    for commit in (planted.control, planted.treatment):
        folder = scratch / commit
        folder.mkdir()
        (folder / f"{PACKAGE}.py").write_text(planted.source(commit))
        preamble = "import pyperf\nrunner = pyperf.Runner()\n"
        _write_suite(
            folder / "cases.py", planted, "runner.bench_func('{case}', {package}.{case})\n", preamble
        )
        results.append(folder.with_suffix(".json"))
        _call([python, "cases.py", "--output", results[-1], *(["--fast"] if fast else [])], folder)
    seconds = time.monotonic() - start
    for label, options in (("default", []), ("`--min-speed 2`", ["--min-speed", "2"])):
        output = _call([python, "-m", "pyperf", "compare_to", *options, *results], scratch)
        _require(set(re.findall(r"\w+", output)), planted, output)
        rows = re.findall(r"^(case_\d+): .* (slower|faster)$", output, re.MULTILINE)
        slower, faster = ({case for case, said in rows if said == word} for word in ("slower", "faster"))
        yield Answer(f"{PYPERF}, {label}", slower, faster, seconds)


def _write_suite(path: Path, planted: Planted, template: str, preamble: str = "") -> None:
    cases = (template.format(package=PACKAGE, case=case) for case in planted.cases)
    path.write_text("\n".join([f"import {PACKAGE}\n{preamble}", *cases]))


def _require(judged: set[str], planted: Planted, output: str) -> None:
    """A tool that did not run, or whose output was misread, must not score as one that found nothing."""
    if missing := set(planted.cases) - judged:
        raise RuntimeError(f"No verdict on {sorted(missing)} in:\n{output}")


def _call(
    command: list[str | Path],
    folder: Path,
    variables: dict[str, str] | None = None,
    statuses: tuple[int, ...] = (0,),
) -> str:
    done = subprocess.run(
        command, cwd=folder, env=os.environ | (variables or {}), capture_output=True, text=True
    )
    if done.returncode not in statuses:
        raise RuntimeError(f"{command} exited with {done.returncode}:\n{done.stdout}\n{done.stderr}")
    return done.stdout
