import datetime
import math

import pandas as pd
import pytest

from torchhound.errors import TorchhoundError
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
