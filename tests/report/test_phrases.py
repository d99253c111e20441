import pytest

from torchhound.base.wording import package_changes
from torchhound.report import markdown
from torchhound.report.phrases import change, quantity


@pytest.mark.parametrize(
    ("value", "unit", "said"),
    [
        (0.00123456, "s", "1.23 ms"),
        (2.5e-7, "s", "250 ns"),
        (3 << 29, "B", "1.5 GiB"),
        (12345.6, "items/s", "12,346 items/s"),
        (None, "s", ""),
    ],
)
def test_quantity(value, unit, said):
    assert quantity(value, unit) == said


@pytest.mark.parametrize(
    ("numbers", "metric", "said"),
    [
        ((2, 1.9, 2.1), "latency", "2.00× slower (1.90–2.10)"),
        ((0.5, 0.4, 0.625), "latency", "2.00× faster (1.60–2.50)"),
        ((0.5, None, None), "throughput", "2.00× slower"),
        ((1.02, 0.99, 1.05), "host_memory", "1.020× bigger (0.990–1.050)"),
        ((None, None, None), "output", ""),
    ],
)
def test_change(numbers, metric, said):
    assert change(*numbers, metric) == said


def test_package_changes():
    assert package_changes({"a": "1", "b": "1"}, {"a": "1", "c": "2"}) == ["b 1 → absent", "c absent → 2"]


def test_users_text_cannot_leave_its_cell():
    cell = markdown.code("`a`` | @all\n\x1b[2J")
    assert markdown.table(["case"], [[cell]]).splitlines()[2:] == [r"| ``` `a`` \| @all [2J ``` |"]
