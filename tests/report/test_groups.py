import pytest

from tests.pages.reader import Page
from torchhound.judge.verdicts import Verdict
from torchhound.pages.rendering import report_html
from torchhound.records.operators import arguments_of, operator_of, representatives
from torchhound.report.comparison import Report, report_document, report_json
from torchhound.report.groups import group_rows
from torchhound.report.markdown import as_markdown
from torchhound.report.phrases import BuildSummary, headline
from torchhound.report.text import as_text


def row(case, word="regressed", ratio=None, metric="latency"):
    values = (
        (1e-3, 1e-3 * ratio, "s", ratio, ratio * 0.99, ratio * 1.01)
        if ratio
        else (None, None, "s", *[None] * 3)
    )
    return Verdict(case, metric, word, *values, pairs=6)


def report_of(rows):
    rows = sorted(rows, key=lambda each: -each.harm)
    return Report(headline(rows), rows, BuildSummary("old"), BuildSummary("new"))


@pytest.mark.parametrize(
    ("case", "operator", "arguments"),
    [
        ("conv2d[bfloat16,stride=(2, 1),dims=[0,1]]", "conv2d", ["bfloat16", "stride=(2, 1)", "dims=[0,1]"]),
        ("test_eval[resnet50-eager]", "test_eval[resnet50-eager]", []),
        ("plain", "plain", []),
        ("[odd]", "[odd]", []),
        ("open[end", "open[end", []),
    ],
)
def test_a_name_has_an_operator_and_arguments(case, operator, arguments):
    assert (operator_of(case), arguments_of(case)) == (operator, arguments)


def test_representatives_are_strong_spread_and_unlike_each_other():
    cases = [*(f"add[float32,{size}]" for size in range(100)), "add[int8,0x0]", "mul[float32,1]", "plain"]
    assert representatives(cases) == {
        "add[float32,0]",
        "add[int8,0x0]",
        "add[float32,1]",
        "mul[float32,1]",
        "plain",
    }
    many = representatives(f"op{number}[{size}]" for number in range(100) for size in range(5))
    assert many == {f"op{number}[0]" for number in range(24)}


def test_a_small_run_keeps_a_line_for_each_row():
    rows = [row(f"matmul[{size}]", ratio=2) for size in range(5)]
    assert [len(group.rows) for group in group_rows(rows).groups] == [1] * 5
    models = [row(f"test_eval[model{number}]", ratio=2) for number in range(90)]
    assert len(group_rows(models).groups) == 90
    assert [len(group.rows) for group in group_rows(rows[:2], cases=5000).groups] == [2]


@pytest.mark.parametrize(
    ("ratios", "metric", "said"),
    [
        ((1.4, 3.1), "latency", "1.40× to 3.10× slower"),
        ((0.5, 0.25), "throughput", "2.00× to 4.00× slower"),
        ((0.8, 1.5), "latency", "1.25× faster to 1.50× slower"),
        ((2, 2), "latency", "2.00× slower"),
    ],
)
def test_a_line_gives_the_range_of_its_ratios(ratios, metric, said):
    rows = [row(f"add[{number}]", ratio=ratio, metric=metric) for number, ratio in enumerate(ratios)]
    assert group_rows(rows, cases=5000).groups[0].change == said


def test_a_wide_run_reads_in_a_few_lines_and_its_json_has_every_row():
    rows = [
        *(
            row(f"{name}[bfloat16,n={n}]", ratio=1.5 + n / 100)
            for name in ("add", "mul", "exp")
            for n in range(100)
        ),
        *(row(f"new{n % 150}[{n}]", word) for word in ("added",) for n in range(600)),
        *(row(f"mended{n % 150}[{n}]", "fixed") for n in range(600)),
        *(row(f"quiet[{n}]", "unchanged", 1) for n in range(600)),
    ]
    report = report_of(rows)
    document, page = report_document(report), report_html(report)
    text = as_text(document)
    assert (
        "`mul`: 100 cases, all `bfloat16`, worst `mul[bfloat16,n=99]` | latency | 1.50× to 2.49× slower"
        in as_markdown(document)
    )
    assert (
        "mul: 100 cases, all bfloat16 worst mul[bfloat16,n=99] latency 1.50× to 2.49× slower"
        in Page(page).text
    )
    assert "Rows not shown: 560 fixed." in text
    assert "new0 (4 cases)" in text
    assert len(text.splitlines()) < 45
    assert len(page) < 400_000
    assert (len(report_json(report)["rows"]), len(report_json(report)["added"])) == (len(rows), 600)


def test_a_larger_import_is_one_line_and_hides_no_smaller_slowdown():
    everywhere = [
        row(f"op{number}[float32]", ratio=1.92 + number / 1e4, metric="host_memory") for number in range(90)
    ]
    own = [row("op0[int8]", ratio=3, metric="host_memory"), row("op1[float32]", ratio=1.2)]
    grouping = group_rows([*everywhere, *own], cases=7000)
    assert [(each.operator, len(each.rows)) for each in grouping.groups] == [
        ("90 operators", 90),
        ("op0", 1),
        ("op1", 1),
    ]
    assert not grouping.left_out
