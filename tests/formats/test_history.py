import datetime
import json
import math
import random

import pandas as pd
import pytest

from torchhound.base.errors import TorchhoundError
from torchhound.formats.history import read_history

CLEAN = "series,index,value\nNA,1,0.5\n007,2,1234.25\n"
ROWS = [("NA", 1, 0.5), ("007", 2, 1234.25)]
HEADER = "series;index;value\n"


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "history"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_history(path)

    return read


def rows(table):
    assert list(table.columns) == ["series", "index", "value"]
    return list(table.itertuples(index=False, name=None))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",,\n"),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
        "Latency by series, December\n\n" + CLEAN.replace("\n", "\n,,\n\n") + "# the end\n",
        ',Value ,note, "SERIES",Index\n0,.5,"a,\nb",NA,1.0\n1,"1,234.25",,007,2.0\n',
        HEADER + "NA;1;5E-01\n" + HEADER + "007;2;1 234.25\n",
        HEADER + "NA;1;0,5\n007;2;1.234,25\n",
    ],
)
def test_csv_as_people_save_it(read, content):
    table = read(content)
    assert rows(table) == ROWS
    assert table["index"].dtype == "int64"


@pytest.mark.parametrize(
    "shape",
    [
        lambda table: table,
        lambda table: table.set_index(["series", "index"]),
        lambda table: table.astype(str),
        lambda table: table.astype({"series": "category", "index": "Int32", "value": "Float32"}),
        lambda table: table.rename(columns=str.title).assign(note="x").iloc[:, ::-1],
    ],
)
def test_parquet(read, shape):
    assert rows(read(shape(pd.DataFrame(ROWS, columns=["series", "index", "value"])).to_parquet())) == ROWS


def test_parquet_dates(read):
    table = pd.DataFrame({"series": ["a"], "index": [datetime.date(2026, 1, 2)], "value": [1]})
    assert rows(read(table.to_parquet())) == [("a", pd.Timestamp("2026-01-02"), 1)]


def test_missing_and_infinite_values(read):
    values = read(HEADER + "a;1;\na;2;NaN\na;3;#N/A\na;4;-inf\n")["value"]
    assert values.isna().tolist() == [True, True, True, False]
    assert values[3] == -math.inf
    assert read(HEADER + "a;1;\n")["value"].isna().all()


def test_large_indexes_stay_exact(read):
    assert read(HEADER + "a;1798230345000000001;1\n")["index"][0] == 1798230345000000001


@pytest.mark.parametrize(
    "days",
    [
        ("2026-02-01", "2026-02-13"),
        ("01/02/2026", "13/02/2026"),
        ("2/1/26 12:00 AM", "2/13/26 12:00 AM"),
        ("01.02.2026", "13.02.2026"),
        ("Feb 1, 2026", "Feb 13, 2026"),
        ("2026-02-01T01:00:00+01:00", "2026-02-13T00:00:00Z"),
    ],
)
def test_dates(read, days):
    index = read(HEADER + "".join(f"a;{day};1\n" for day in days))["index"]
    assert index.dt.strftime("%F %R").tolist() == ["2026-02-01 00:00", "2026-02-13 00:00"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        (HEADER, "no rows below the header"),
        ('\n{"rows": []}', "line 2: '{\"rows\": \\[\\]}' is not a header"),
        ("series,index,time\na,1,2\n", "no column 'value' in 'series, index, time'"),
        ("series,index,value,Value\na,1,2,3\n", "more than one column 'value'"),
        (CLEAN + "a,3", "line 4: 'a,3' does not have the header's 3 cells"),
        (CLEAN + "a,3,1,5\n", "line 4: 'a,3,1,5' does not have"),
        (CLEAN + '"a,3,1\nb,4,1\n', "line 4: "),
        (CLEAN + "\na,3,12 ms\n", "line 5: the value '12 ms' is not a number.*without a unit"),
        (CLEAN + ",3,1\n", "line 4: the series is empty"),
        (CLEAN + "a,,1\n", "line 4: the index is empty"),
        (CLEAN + "a,NaN,1\n", "line 4: the index 'NaN' is not a number"),
        (HEADER + "a;9fceb02;1\n", "line 2: the index '9fceb02' cannot be put in order"),
        (HEADER + "a;01/02/2026;1\n", "line 2: the index '01/02/2026' is ambiguous.*2026-12-24"),
        (HEADER + "a;1;998\na;2;1,002\n", "line 3: the value '1,002' is ambiguous"),
        (HEADER + "a;1;998\na;2;1.002\n", "line 3: the value '1.002' is ambiguous"),
        (HEADER + "a;1;0.5\na;2;0.6\na;3;0,7\n", "line 4: the value '0,7' is not a number like the others"),
        (CLEAN.encode("utf-16"), "Save it as CSV UTF-8"),
        (b"\x89PNG\r\n", "neither Parquet nor UTF-8"),
        pytest.param(pd.DataFrame(ROWS).to_parquet()[:-20], "cut off or damaged", id="cut Parquet"),
        pytest.param(pd.DataFrame({"a": [1]}).to_parquet(), "no column 'series'", id="other Parquet"),
    ],
)
def test_one_message_names_the_cause(read, content, message):
    with pytest.raises(TorchhoundError, match=f"history.*{message}"):
        read(content)


def test_a_missing_file_and_a_folder(tmp_path):
    with pytest.raises(TorchhoundError, match="absent: No such file"):
        read_history(tmp_path / "absent")
    with pytest.raises(TorchhoundError, match="Is a directory"):
        read_history(tmp_path)


def test_a_no_break_space_does_not_split_a_series(read):
    assert set(read(HEADER + "a b;1;1\na\u00a0b;2;1\n")["series"]) == {"a b"}


def test_two_spellings_of_an_accent_do_not_split_a_series(read):
    assert set(read(HEADER + "\u00e9;1;1\ne\u0301;2;1\n")["series"]) == {"\u00e9"}


def indexed(*indexes):
    return HEADER + "".join(f"a;{index};{place}\n" for place, index in enumerate(indexes))


@pytest.mark.parametrize(
    "indexes",
    [
        ("1.1", "1.9", "1.10", "1.11", "2.0"),
        ("1,1", "1,9", "1,10"),
        ("1.9", "1.9.1", "1.10", "2"),
        ("v1.2", "v1.13", "v2"),
        ("2.9.0", "2.10.0.dev20260101+cpu", "2.10.0rc1", "2.10.0"),
        ("1.2.10", "1.2.11", "1.13.0"),
        ("0.25", "0.5", "0.75", "1"),
        ("1.05", "1.12", "1.2"),
        ("1.10", "1.20", "1.90"),
        ("-1.5", "1.12", "1.2"),
        ("31.01.26", "01.02.26"),
        ("31.1.2026", "1.2.2026"),
    ],
)
def test_releases_decimals_and_dates_are_told_apart_in_any_order(read, indexes):
    header, *lines = indexed(*indexes).splitlines()
    for seed in range(3):
        table = read("\n".join([header, *random.Random(seed).sample(lines, len(lines))]))
        assert table.groupby("index", observed=True)["value"].median().tolist() == list(range(len(indexes)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            indexed("1.1", "1.9", "1.1", "1.11"),
            "line 5: the index '1.11' is ambiguous: it may be a decimal or",
        ),
        (
            indexed("1.10.12", "2.1.12"),
            "line 2: the index '1.10.12' is ambiguous: it may be a date or a release",
        ),
        (indexed("01.02.2026", "31.02.2026"), "line 3: the index '31.02.2026' cannot be put in order"),
        ('series,index,value\n"a,1,1\na",2,1\n', "line 2: a quote is not closed"),
        ('series,index,value,note\na,1,1,"x', "line 2: a quote is not closed"),
        ('series,index,value,note\na,1,1,"x\na,2,1,\na,3,1,5"\na,4,1,\n', "line 2: a quote is not closed"),
        ('series,index,value,note\na,1,1,"x\na,2,1,"y"\na,3,1,\n', "line 2: a quote is not closed"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_line(read, content, message):
    with pytest.raises(TorchhoundError, match=message):
        read(content)


@pytest.mark.parametrize("neighbour", ["", "b;24.04;0\n", "b;0.115;0\nb;0.2;0\nb;0.3;0\n", "b;v3;0\n"])
@pytest.mark.parametrize(
    "indexes",
    [
        ("1.1", "1.8", "1.9", "1.10", "1.11"),
        ("0.98", "0.99", "0.101", "0.102"),
        ("1.8", "1.9", "1.25"),
        ("1.5", "1.50", "1.75"),
        ("0.1", "0.15", "0.2"),
        ("0.125", "0.3", "0.42"),
    ],
)
def test_the_order_of_a_series_own_rows_settles_decimals_and_releases(read, indexes, neighbour):
    header, *lines = indexed(*indexes).splitlines(keepends=True)
    for ordered in (lines, lines[::-1]):
        table = read("".join([header, neighbour, *ordered]))
        points = table.groupby(["series", "index"], observed=True)["value"].median()
        assert points["a"].tolist() == list(range(len(indexes)))


@pytest.mark.parametrize(
    ("indexes", "first"),
    [
        (("30.11.26", "10.12.26", "11.12.26"), pd.Timestamp("2026-11-30")),
        (("28.1.26", "29.1.26", "1.2.26"), pd.Timestamp("2026-01-28")),
        (("1.10.12", "1.11.10", "2.1.11"), "1.10.12"),
        (("1,1", "1,15", "1,2"), 1.1),
    ],
)
def test_dates_and_decimal_commas_that_look_like_releases(read, indexes, first):
    index = read(indexed(*indexes))["index"]
    assert (index[0], index.is_monotonic_increasing) == (first, True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (indexed("30.01.26", "31.01.26", "01.02.26", "30.02.26", "01.03.26"), "line 5: .* cannot be put in"),
        (indexed("30.1.26", "1.2.26", "30.2.26", "1.3.26"), "line 4: .* cannot be put in"),
        (indexed("1.9", "1.12") + "b;0.115;1\n", "line 3: .* is ambiguous"),
        (indexed("1.05", "1.1", "1.10"), "line 4: .* is ambiguous"),
        (indexed("1,1", "1,10", "1,5"), "line 3: .* is ambiguous"),
    ],
)
def test_a_bad_date_and_an_unclear_series_are_refused(read, content, message):
    with pytest.raises(TorchhoundError, match=message):
        read(content)


def test_changes_are_found_in_releases_beside_decimals(cli, tmp_path):
    lines = [f"a;1.{n};{1 + (n > 9)}\nb;{n / 20};{1 + (n > 9)}\n" for n in range(1, 20)]
    (tmp_path / "both.csv").write_text(HEADER + "".join(lines))
    found = json.loads(cli("changes", tmp_path / "both.csv", "--format", "json").stdout)["changes"]
    assert [each["index"] for each in found] == ["1.10", 0.5]


def test_a_release_keeps_its_name_where_decimals_would_have_the_same_order(read):
    assert read(indexed("1.10", "1.11", "2.0"))["index"].tolist() == ["1.10", "1.11", "2.0"]


def test_a_note_may_have_several_lines(read):
    assert len(read('series,index,value,note\na,1,1,"new driver\nfan, case, and more"\na,2,1,5" disk')) == 2
