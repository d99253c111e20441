import datetime as dt
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from torchhound.base.errors import TorchhoundError
from torchhound.records.build import Overlay
from torchhound.store import open_store
from torchhound.store.objects import MissingObjectError, dated_keys
from torchhound.store.records import agree_on, create_record, find_record, read_record


def test_the_first_write_stays_and_only_replace_changes_it(store):
    assert not store.exists("a/b")
    assert store.create("a/b", b"first")
    assert not store.create("a/b", b"second")
    assert store.read("a/b") == b"first"
    store.replace("a/b", b"third")
    assert store.read("a/b") == b"third"
    assert store.exists("a/b")
    assert not store.exists("a")


def test_files_go_in_and_come_out(store, tmp_path):
    (tmp_path / "in").write_bytes(bytes(range(256)) * 1000)
    assert store.create("wheels/toy-1.0+cpu é.whl", tmp_path / "in")
    store.download("wheels/toy-1.0+cpu é.whl", tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == (tmp_path / "in").read_bytes()
    assert store.keys("") == ["wheels/toy-1.0+cpu é.whl"]


def test_a_missing_object_is_named(store, tmp_path):
    with pytest.raises(MissingObjectError, match="holds no a/b"):
        store.read("a/b")
    with pytest.raises(MissingObjectError, match="holds no a/b"):
        store.download("a/b", tmp_path / "out")


def test_keys_are_sorted_and_match_by_prefix(store):
    for key in ("b/2", "b/10", "b/1/x", "bb/1", "a"):
        store.create(key, b"")
    assert store.keys("b/") == ["b/1/x", "b/10", "b/2"]
    assert store.keys("b/1") == ["b/1/x", "b/10"]
    assert store.keys("b") == ["b/1/x", "b/10", "b/2", "bb/1"]
    assert store.keys("c/") == []


def test_a_listing_between_two_dates_and_of_folders(store):
    days = [dt.date(2026, 1, day) for day in (1, 2, 3, 10)]
    for key in (
        *(f"t/date={day}/x" for day in days),
        "t/date=2026-01-02x/y",
        "t/file",
        "t-2/date=2026-01-02/x",
    ):
        store.create(key, b"")
    assert [day for _, day in dated_keys(store, "t/date=", days[1], days[2])] == days[1:3]
    assert [day for _, day in dated_keys(store, "t/date=", dt.date.min, dt.date.max)] == days
    assert store.folders("") == ["t", "t-2"]
    assert store.folders("t-2/") == ["date=2026-01-02"]
    assert store.folders("none/") == []


def test_a_listing_goes_past_one_page(store):
    keys = [f"many/{number:04}" for number in range(1005)]
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda key: store.create(key, b""), keys))
    assert store.keys("many/") == keys
    assert store.keys("many/", keys[0], keys[-1]) == keys[1:-1]


def test_one_of_several_racing_writers_wins(store, request, monkeypatch):
    if "moto" in request.node.name:  # it checks and then writes, where S3 does both at once
        from moto.s3.responses import S3Response

        lock, put = threading.Lock(), S3Response.put_object

        def put_atomically(self):
            with lock:
                return put(self)

        monkeypatch.setattr(S3Response, "put_object", put_atomically)
    start = threading.Barrier(8)

    def write(key, number):
        start.wait()
        return store.create(key, bytes([number]) * 10_000)

    with ThreadPoolExecutor(8) as pool:
        for key in "abcde":
            won = list(pool.map(write, [key] * 8, range(8)))
            assert won.count(True) == 1
            assert store.read(key) == bytes([won.index(True)]) * 10_000
    assert store.keys("") == list("abcde")


def test_writers_agree_on_the_first_record(store):
    first = Overlay(key="first", deleted=("a.py",))
    assert find_record(store, "record.json", Overlay) is None
    assert agree_on(store, "record.json", first) == first
    assert agree_on(store, "record.json", Overlay(key="second")) == first
    assert not create_record(store, "record.json", first)


def test_a_record_of_a_newer_format_is_refused_by_name(store):
    store.create("new.json", json.dumps({"format": 2, "renamed": 1}).encode())
    with pytest.raises(TorchhoundError, match=r"new\.json is in store format 2"):
        read_record(store, "new.json", Overlay)


def test_a_damaged_record_is_named_on_one_line(store):
    for number, content in enumerate((b'{"format": 1, "ke', b"[]", b"{}", b'{"format": 1}', b"\xff", b"")):
        store.create(f"{number}.json", content)
        with pytest.raises(TorchhoundError, match=rf"^{number}\.json in the store .* is damaged: .*\Z"):
            read_record(store, f"{number}.json", Overlay)


def test_a_write_that_fails_leaves_nothing(tmp_path):
    store = open_store(str(tmp_path / "store"))
    with pytest.raises(FileNotFoundError):
        store.create("a", tmp_path / "missing")
    assert list((tmp_path / "store").iterdir()) == []


def test_a_store_that_cannot_be_used_is_named(moto, monkeypatch):
    with pytest.raises(TorchhoundError, match="neither a folder nor s3"):
        open_store("gs://bucket")
    monkeypatch.setenv("AWS_ENDPOINT_URL", moto)
    with pytest.raises(TorchhoundError, match=r"Cannot use the store s3://absent: .*NoSuchBucket"):
        open_store("s3://absent").create("a", b"")
    monkeypatch.setenv("AWS_PROFILE", "nobody")
    with pytest.raises(TorchhoundError, match=r"Cannot use the store s3://absent: .*nobody"):
        open_store("s3://absent")
