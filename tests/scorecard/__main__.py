"""`make scorecard`: measure torchhound beside its peers, and write the tables into docs/scorecard.md."""

import argparse
import importlib
import re
from pathlib import Path

from torchhound.measure.machine import this_machine

PAGE = Path(__file__).parents[2] / "docs" / "scorecard.md"
ON_RECORDED_DATA = ("verdicts", "changes", "bisection", "command")
LIVE = (
    "idle",
    "busy",
    "live",
    "first_answer",
    "night",
    "wide",
    "explain",
    "recorded",
    "instructions",
    "compilations",
    "overhead",
    "scale",
    "pages",
    "kills",
)
ON_REQUEST = ("gpu",)


def write_section(part, body, page=PAGE):
    """Replace what lies between the part's two markers."""
    section = re.compile(rf"(<!-- {part} -->\n).*?(<!-- end -->)", re.DOTALL)
    text, found = section.subn(lambda match: f"{match[1]}{body.strip()}\n{match[2]}", page.read_text())
    if found != 1:
        raise SystemExit(f"{page} has no section for {part}")
    page.write_text(text)


def main():
    parts = (*ON_RECORDED_DATA, *LIVE, *ON_REQUEST)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder that holds noise/ and history/")
    parser.add_argument("parts", nargs="*", help=f"any of: {', '.join(parts)}")
    arguments = parser.parse_args()
    chosen = arguments.parts or (*ON_RECORDED_DATA, *LIVE)
    if unknown := set(chosen) - set(parts):
        parser.error(f"unknown part: {', '.join(unknown)}")
    if set(chosen) & set(ON_RECORDED_DATA) and not (arguments.data and arguments.data.is_dir()):
        parser.error(f"{', '.join(ON_RECORDED_DATA)} need a data folder: make scorecard DATA=folder")
    for part in chosen:
        tables = importlib.import_module(f"tests.scorecard.{part}").run(arguments.data)
        machine = this_machine("cuda" if part == "gpu" else "cpu")
        body = f"{tables.strip()}\n\nMachine: {machine.machine_class}, {machine.cores} cores."
        print(body, end="\n\n", flush=True)
        write_section(part, body)


if __name__ == "__main__":
    main()
