import datetime as dt
import hashlib
import shutil

import pytest

from tests import servers, toy
from torchhound.base.errors import TorchhoundError
from torchhound.builds.workspace import Workspace

NIGHT = dt.date(2026, 12, 24)


@pytest.mark.parametrize("fate", ["forgotten", "changed", "unreachable"])
def test_a_mirrored_night_keeps_its_bytes(index, workspace, monkeypatch, fate):
    published = index.publish(NIGHT)
    original = published.read_bytes()
    first = workspace.mirror("cpu").build(NIGHT)
    assert first.wheel.sha256 == hashlib.sha256(original).hexdigest()
    if fate == "forgotten":
        index.forget(published)
    elif fate == "changed":
        index.publish(NIGHT, toy.source(work=3))
    else:
        monkeypatch.setenv("TORCHHOUND_INDEX_URL", "http://127.0.0.1:1")
    shutil.rmtree(workspace.cache.root)
    later = Workspace()
    assert later.mirror("cpu").build(NIGHT) == first
    assert later.wheels.path(first.wheel).read_bytes() == original
    with later.environments.open(first) as environment:
        assert environment.packages == {"toy": "1.0.dev20261224+cpu"}


def test_nights_come_from_the_index_and_the_store(index, workspace):
    published = index.publish(NIGHT)
    workspace.mirror("cpu").build(NIGHT)
    index.forget(published)
    index.publish("2026-12-20")
    assert workspace.mirror("cpu").nights() == [dt.date(2026, 12, 20), NIGHT]
    with pytest.raises(TorchhoundError, match=r"wheel for nightly:2026-12-21\. The nearest is 2026-12-20"):
        workspace.mirror("cpu").build(dt.date(2026, 12, 21))


def test_an_empty_or_missing_page_is_named(index, workspace):
    with pytest.raises(TorchhoundError, match="has no nightly of toy"):
        workspace.mirror("cpu").latest()
    with pytest.raises(TorchhoundError, match="cu130/toy/: HTTP 404"):
        workspace.mirror("cu130").latest()


def test_a_damaged_mirror_is_named_and_not_cached(index, workspace):
    index.publish(NIGHT)
    wheel = workspace.mirror("cpu").build(NIGHT).wheel
    shutil.rmtree(workspace.cache.root)
    workspace.store.replace(wheel.key, b"rot")
    with pytest.raises(TorchhoundError, match=r"wheels/.* is damaged"):
        workspace.wheels.path(wheel)
    assert not workspace.wheels.is_cached(wheel)


def test_a_download_that_breaks_off_is_tried_again(index, monkeypatch):
    original = index.publish(NIGHT).read_bytes()
    with servers.serve(index.root, cut=iter([True, False]).__next__) as url:
        monkeypatch.setenv("TORCHHOUND_INDEX_URL", url)
        workspace = Workspace()
        assert workspace.store.read(workspace.mirror("cpu").build(NIGHT).wheel.key) == original
