import datetime as dt
import math
import random
import re

import pytest

from tests.pages.reader import Page
from torchhound.judge.rows import Row
from torchhound.judge.verdicts import Verdict
from torchhound.pages.axes import date_ticks, harm_range, harm_ticks, value_range, value_ticks
from torchhound.pages.charts import history_plot
from torchhound.pages.series import History, Point
from torchhound.records.metrics import METRICS
from torchhound.report.phrases import quantity

START = dt.date(2026, 3, 1)


def history(metric, values):
    def point(number, value):
        night = START + dt.timedelta(number)
        verdict = Verdict("conv", metric, "unchanged", value, value, METRICS[metric].unit, 1, 1, 1, 6)
        return Point("run", Row(night, night - dt.timedelta(1), "night", verdict), is_main_run=True)

    return History(metric, [point(*each) for each in enumerate(values)], ())


@pytest.mark.parametrize(
    ("metric", "value", "written", "on_axis"),
    [
        ("host_memory", 500 << 20, "500 MiB", "500 MiB"),
        ("device_memory", 20 << 30, "20 GiB", "20 GiB"),
        ("memory_growth", 2048, "2 KiB", "2 KiB"),
        ("latency", 2e-5, "20 µs", "20 µs"),
        ("first_call", 2000, "2,000 s", "2,000 s"),
        ("throughput", 20_000, "20,000 items/s", "20,000"),
        ("value", 0.002, "0.002", "0.002"),
    ],
)
def test_a_dot_sits_on_the_tick_that_its_tooltip_and_its_table_name(metric, value, written, on_axis):
    source = history_plot(history(metric, [value, value]))
    ticks = {text: y for y, text in re.findall(r'<text class="end" x="\d+" y="([\d.]+)">([^<]*)', source)}
    assert quantity(value, METRICS[metric].unit) == written
    assert f"{START}: {written}, unchanged" in Page(source).text
    assert {dot["cy"] for dot in Page(source).all("circle")} == {ticks[on_axis]}


@pytest.mark.parametrize("values", [[0], [0, 0], [-5, -5], [-1e9, 1e9], [1e-12, 1e9], [None, 3]])
def test_odd_values_stay_inside_the_chart(values):
    page = Page(history_plot(history("memory_growth", values)))
    height = float(page.all("svg")[0]["height"])
    assert [0 <= float(dot["cy"]) <= height for dot in page.all("circle")] == [True] * (
        len(values) - values.count(None)
    )


def test_every_axis_has_a_few_ticks_with_distinct_labels():
    chance = random.Random(0)
    for _ in range(300):
        size, spread = 10 ** chance.uniform(-7, 11), 10 ** chance.uniform(-4, 1)
        low, high = value_range([size, size * (1 + spread)])
        ticks = value_ticks(low, high, chance.choice(["s", "B", "items/s", ""]))
        assert 2 <= len(set(ticks.values())) == len(ticks) <= 6

        ratios = harm_ticks(*harm_range([chance.uniform(-spread, spread) for _ in range(3)]))
        assert 2 <= len(ratios) <= 5
        for harm, text in ratios.items():
            assert text == "same" or float(text[:-1].replace(",", "")) == pytest.approx(math.exp(abs(harm)))

        last = START + dt.timedelta(chance.randrange(800))
        days = date_ticks(START, last)
        assert (days[0], len(days) <= 7) == (last, True)
