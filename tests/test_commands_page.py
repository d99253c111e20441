"""docs/reference/commands.md is generated. `python -m tests.test_commands_page` writes it again."""

from pathlib import Path

import typer

from torchhound.base.files import MOST_BYTES, MOST_LEVELS, MOST_OBJECTS, MOST_TYPED_BYTES, MOST_YAML_BYTES
from torchhound.cli.main import app
from torchhound.formats.history import MOST_LINES, MOST_PARQUET_BYTES, MOST_ROWS, MOST_UNPACKED
from torchhound.report.markdown import table
from torchhound.suites.files import MOST_SUITE_BYTES

PAGE = Path(__file__).parents[1] / "docs" / "reference" / "commands.md"
INTRODUCTION = f"""\
# Commands

Results go to standard output, and progress to standard error. Exit status 1 means a signal (a case regressed
or broke), a failed gate or a culprit. Status 2 means that the job could not be done, and one message names
the cause.

| Input file | Largest size that is accepted |
|---|---|
| Settings, a pod template | {MOST_TYPED_BYTES >> 20} MiB |
| A suite | {MOST_SUITE_BYTES >> 20} MiB |
| Regression YAML | {MOST_YAML_BYTES >> 20} MiB, {MOST_OBJECTS:,} names and values |
| Another tool's results | {MOST_BYTES >> 20} MiB, {MOST_OBJECTS:,} objects and lists, {MOST_LEVELS} levels |
| A history as CSV | {MOST_BYTES >> 20} MiB, {MOST_LINES:,} lines |
| A history as Parquet | {MOST_PARQUET_BYTES >> 20} MiB, {MOST_UNPACKED >> 30} GiB raw, {MOST_ROWS:,} rows |
"""


def sections(command, name):
    records = filter(None, (each.get_help_record(typer.Context(command)) for each in command.params))
    rows = [(f"`{usage.replace('|', ', ')}`", " ".join(meaning.split())) for usage, meaning in records]
    if name:
        yield f"## {name}\n\n{command.help}\n" + (
            f"\n{table(('Argument', 'Meaning'), rows)}\n" if rows else ""
        )
    for word, inner in getattr(command, "commands", {}).items():
        if not inner.hidden:
            yield from sections(inner, f"{name} {word}".strip())


def page():
    return "\n".join([INTRODUCTION, *sections(typer.main.get_command(app), "")])


def test_the_page_lists_the_commands_as_they_are():
    assert PAGE.read_text() == page()


if __name__ == "__main__":
    PAGE.write_text(page())
