import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.notify.github.rendering import HOSTILE, active, spans
from torchhound.report.document import Code, Facts, Heading, Items, Paragraph, Styled, Table
from torchhound.report.markdown import as_markdown
from torchhound.report.text import as_text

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


def everywhere(text):
    """A document with this text in every place, both marked as a user's and not."""
    cells = text, Code(text), Styled(text, "red")
    return [
        *(block for line in (*cells, cells) for block in (Heading(line), Heading(line, 2), Paragraph(line))),
        Items([*cells, cells]),
        Facts([(text, text), ("reproduce", text)]),
        Table(cells, [cells]),
    ]


def test_one_document_is_rendered_for_both_media_without_its_empty_blocks():
    document = [
        Heading("Title", 3),
        Paragraph(("For ", Code("a|b"))),
        Paragraph(Code("")),
        Table(("case", "pairs"), [(Code("a|b"), "6")], numbers=["pairs"]),
        Items(["A note"]),
        Table(("empty",), []),
        Facts([("device", "cpu"), ("error", "")], label_width=8),
    ]
    assert as_text(document).splitlines() == [
        *("Title", "For a|b", ""),
        *("case   pairs", "────────────", "a|b        6", "A note", ""),
        "device  cpu",
    ]
    assert as_markdown(document).split("\n\n") == [
        *("### Title", "For `a|b`"),
        "| case | pairs |\n| --- | --- |\n| `a\\|b` | 6 |",
        *("- A note", "- device: `cpu`"),
    ]


def test_users_text_is_shown_unchanged():
    markdown = as_markdown([Table(("case",), [(Code(HOSTILE),)]), Facts([("reproduce", "a | b")])])
    assert spans(markdown) == [HOSTILE, "a | b"]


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
    assert active(as_markdown(everywhere(markdown))) == []


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_no_mix_of_markup_stays_active(text):
    assert active(as_markdown(everywhere(text))) == []


def test_no_fence_is_longer_than_github_reads():
    assert max(map(len, re.findall("`+", as_markdown(everywhere("`" * 100 + " @alice"))))) <= 80


def test_no_line_can_pass_for_a_marker_or_a_command():
    lines = ("<!-- torchhound end -->", "/merge", "@bot merge")
    assert [as_markdown([Paragraph(line)])[0] for line in lines] == ["`"] * 3
