"""Each kind of input, bad in each way, through the real command and under a cap on memory."""

import random
import resource
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

DEEP = "[" * 100_000 + "]" * 100_000


def sparse(path):
    with path.open("wb") as file:
        file.truncate(20 << 30)


def many_rows(path):
    zeros = pa.repeat(pa.scalar(0, pa.int8()), 13_000_000)
    pq.write_table(pa.table({"series": zeros, "index": zeros, "value": zeros}), path)


BAD = {
    "missing": lambda path: None,
    "empty": lambda path: path.touch(),
    "foreign": lambda path: path.write_bytes(random.Random(0).randbytes(4096)),
    "enormous": sparse,
    "deep JSON": lambda path: path.write_text(DEEP),
    "deep value": lambda path: path.write_text(f"a = {DEEP}"),
    "deep sum": lambda path: path.write_text(f"a = {'-' * 200_000}1"),
    "cut off": lambda path: path.write_text('a = {"name": "resn'),
    "many lines": lambda path: path.write_text("series,index,value\n" + "a,1,1\n" * 2_000_000),
    "many rows": many_rows,
}
ANY = ("missing", "foreign", "enormous", "cut off")
CASES = [
    *(("compare", way) for way in (*ANY, "empty", "deep JSON")),
    *(("changes", way) for way in (*ANY, "empty", "many lines", "many rows")),
    *(("suite", way) for way in (*ANY, "deep value", "deep sum")),
    *(("settings", way) for way in (*ANY, "deep value")),
]


def refusal(*arguments):
    done = subprocess.run(
        [sys.executable, "-m", "torchhound", *arguments],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30)),
    )
    assert (done.returncode, done.stdout) == (2, ""), done.stderr
    (message,) = done.stderr.splitlines()
    assert "Internal error" not in message
    return message


@pytest.mark.parametrize(("kind", "way"), CASES)
def test_a_bad_file_gets_one_message_that_names_it(tmp_path, monkeypatch, kind, way):
    path = tmp_path / "given.py"
    BAD[way](path)
    if kind == "settings":
        monkeypatch.setenv("TORCHHOUND_SETTINGS", str(path))
    arguments = {
        "compare": ("compare", path, path),
        "changes": ("changes", path),
        "suite": ("ab", *[f"python:{sys.executable}"] * 2, "--suite", path),
        "settings": ("pools",),
    }

    message = refusal(*arguments[kind])

    assert path.name in message
    assert ("limit" in message) == (way in ("enormous", "many lines", "many rows"))


def test_a_usage_error_repeats_no_password_or_escape(cli):
    refused = cli("ab", "a", "b", "https://user:hunter2pass@host/\x1b[2J")
    assert (refused.returncode, "unexpected extra argument" in refused.stderr) == (2, True)
    assert "hunter2pass" not in refused.stderr
    assert "\x1b" not in refused.stderr
