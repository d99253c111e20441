from itertools import product

import pytest

from torchhound.store.objects import LAST_KEY, StoreError, collect_damage, report_missing
from torchhound.store.snapshot import Snapshot

KEYS = ("a/1/x", "a/1/y", "a/10/x", "a/2/x", "ab/1", "b/1/x")


@pytest.fixture
def folder(workspace):
    for key in KEYS:
        workspace.store.create(key, key.encode())
    return workspace.store


def test_a_listing_made_ahead_changes_no_answer(folder):
    listings = list(product(("", "a", "a/", "a/1/"), ("", "a/1/", "a/1/x"), ("a/1/y", "a/2/", LAST_KEY)))
    expected = [folder.keys(*each) for each in listings]
    for ahead in listings:
        snapshot = Snapshot(folder)
        snapshot.list_ahead(*ahead)
        snapshot.list_folders_ahead("a/")
        assert [snapshot.keys(*each) for each in listings] == expected
        assert all(map(snapshot.exists, KEYS))
        assert not any(map(snapshot.exists, ("a/1/z", "a/3/x", "a/1", "c")))


def test_an_object_written_after_the_listing_is_not_reported_missing(folder):
    snapshot = Snapshot(folder)
    snapshot.list_ahead("a/")
    assert not snapshot.exists("a/3/x")
    folder.create("a/3/x", b"new")
    assert snapshot.read("a/3/x") == b"new"


def test_a_failed_request_raises_only_when_its_answer_is_used(folder, monkeypatch):
    def refuse(key):
        raise StoreError(folder.location, "Access Denied")

    monkeypatch.setattr(folder, "read", refuse)
    snapshot = Snapshot(folder)
    snapshot.prefetch(KEYS)
    for use in (snapshot.read, snapshot.exists):
        with pytest.raises(StoreError, match="Access Denied"):
            use(KEYS[0])


def test_what_is_computed_once_reports_its_damage_to_every_caller(folder):
    snapshot, calls = Snapshot(folder), []
    for _ in range(2):
        with collect_damage() as damage:
            snapshot.once("name", lambda: calls.append(report_missing(folder, "gone")))
        assert list(damage.errors) == ["gone"]
    assert len(calls) == 1
