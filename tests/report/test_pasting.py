import shlex
import subprocess

import pytest

from torchhound.base.printable import printable
from torchhound.formats.exporting import to_csv
from torchhound.report import markdown, text
from torchhound.report.document import Facts

WORDS = [
    "cd a\npython  b.py 'it''s' \"$HOME\" `id` 100%s \\n!",
    "-x\ty\x1b[2J1\u202e",
    "two  spaces",
    "",
    "z" * 500,
]


def as_text(command):
    return text.as_text([Facts([("reproduce", command)])]).removeprefix("reproduce").strip()


def as_markdown(command):
    return markdown.as_markdown([Facts([("reproduce", command)])]).removeprefix("- reproduce: ").strip("`")


@pytest.mark.parametrize("shown", [as_text, as_markdown])
@pytest.mark.parametrize(("shell", "words"), [("sh", WORDS), ("bash", [*WORDS, f"{WORDS[0]}\n"])])
def test_a_pasted_reproduce_line_is_the_same_command(shown, shell, words):
    line = shown(shlex.join(["printf", r"%s\0", *words]))
    assert line.isprintable()
    done = subprocess.run([shell, "-c", line], capture_output=True, check=True)
    assert done.stdout.decode().split("\0")[:-1] == words


def test_no_control_character_is_shown():
    assert printable("a\x1b[2J\x9b\u202e\r\nb", keep="\n") == "a [2J   \nb"
    assert to_csv(["case"], [{"case": "a\x1b]0;\x07"}, {"case": "\t=1"}]).splitlines()[1:] == [
        '"a\\x1b]0;\\x07"',
        '"\\t=1"',
    ]
