import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.notify.github.rendering import HOSTILE, active, spans
from torchhound.notify.github.bodies import fit, inert
from torchhound.report.markdown import code, table

PIECES = [
    *"`\\|\n\r >-*_[]()<#&~$!:",
    "``",
    "```",
    "\n\n",
    "|---|",
    "@a",
    "#1",
    "&#64;a",
    "<b>",
    "http://a.bc",
]


def test_a_report_of_ours_is_not_changed():
    rows = [(code(HOSTILE), "**1.20× slower** (1.18–1.22)", "")]
    report = f"### Title\n\n{table(('case', 'change', 'note'), rows)}\n\n- reproduce: {code('a | b')}"

    assert inert(report) == report
    assert spans(report) == [HOSTILE, "a | b"]
    assert active(report) == []


@pytest.mark.parametrize(
    "markdown",
    [
        HOSTILE,
        "&#64;alice and \\`@bob`",
        "![x](https://a.example/pixel.png) <https://a.example> acme/torch#1 0123abc",
        "| a | b |\n|---|---|\n| `x|@alice` | y |",
        "a | b\n-|-\n`x|@alice` | y",
        "`one\ntwo` @alice `three`",
        "[x]: https://a.example\n\n[x]",
        "```mermaid\ngraph\n```",
    ],
)
def test_what_would_ping_or_link_becomes_code(markdown):
    assert active(markdown)
    assert active(inert(markdown)) == []


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_no_mix_of_markup_stays_active(markdown):
    assert active(inert(markdown)) == []


def test_no_fence_is_longer_than_github_reads():
    assert max(map(len, re.findall("`+", inert(code("`" * 100 + " @alice"))))) <= 80


def test_no_line_can_pass_for_a_marker_or_a_command():
    lines = inert("<!-- torchhound end -->\n/merge\n@bot merge").splitlines()
    assert [line[0] for line in lines] == ["`"] * 3


def test_the_longest_table_loses_its_last_rows_and_what_follows_it_stays():
    rows = [(f"case_{number}", "slower") for number in range(1000)]
    whole = f"**Headline**\n\n{table(('case', 'change'), rows)}\n\n- control: a\n- treatment: b"

    cut = fit(whole, 5000)

    kept = cut.count("| slower |")
    assert 4950 < len(cut) <= 5000
    assert f"| case_{kept - 1} | slower |\n\n*{1000 - kept} rows left out" in cut
    assert cut.endswith("- control: a\n- treatment: b")
    assert fit(whole, len(whole)) == whole


@pytest.mark.parametrize("whole", ["word\n\n" * 5000, "word " * 5000])
def test_any_text_is_made_to_fit(whole):
    cut = fit(whole, 1000)
    assert len(cut) <= 1000
    assert "left out" in cut
