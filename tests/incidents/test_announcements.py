import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.notify.github.made_up import announce, incident, recover
from torchhound.incidents.announcements import announced_groups, group_leader
from torchhound.incidents.records import record_signals


def is_first(store, one):
    return any(group[0].id == one.id for group in announced_groups(store))


@pytest.mark.parametrize(
    ("changes", "shares"),
    [
        ({}, True),
        ({"night": 4}, True),
        ({"cases": ("a",)}, True),
        ({"cases": ("a", "x")}, True),
        ({"cases": ("a", "x", "y")}, False),
        ({"control": 2, "night": 3}, False),
        ({"kind": "memory"}, False),
        ({"target": "cpu", "night": 4}, False),
    ],
)
def test_the_same_commits_and_cases_on_another_target_share_an_announcement(changes, shares):
    first = incident("cpu", ("a", "b"))
    second = incident(**{"target": "gpu", "cases": ("a", "b")} | changes)
    assert group_leader(second, [[first]]) is (first if shares else second)


def test_an_incident_stays_in_its_group_and_none_joins_one_that_is_over(workspace):
    store = workspace.store
    first = announce(store, "cpu")
    assert is_first(store, first)
    second = announce(store, "gpu")
    assert not is_first(store, second)

    record_signals(store, incident("gpu", ("hit", "x", "y")))
    recover(store, first)
    recover(store, second)
    announce(store, "arm")

    assert [[one.target for one in group] for group in announced_groups(store)] == [["cpu", "gpu"], ["arm"]]


def test_of_targets_judged_at_once_exactly_one_is_first(workspace):
    together = threading.Barrier(6)

    def judge(target):
        together.wait()
        return is_first(workspace.store, announce(workspace.store, target))

    with ThreadPoolExecutor(6) as pool:
        assert sum(pool.map(judge, "abcdef")) == 1
    assert [len(group) for group in announced_groups(workspace.store)] == [6]
