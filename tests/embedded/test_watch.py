"""What a backfill says while it waits."""

from types import SimpleNamespace

import pytest

from torchhound.embedded import watch
from torchhound.embedded.api import DagRun

RUN = {"dag_id": "nightly", "dag_run_id": "1", "run_type": "backfill", "conf": {"night": "2020-01-01"}}
RUN |= dict.fromkeys(("logical_date", "run_after"), "2025-05-02T09:00:00Z")


@pytest.mark.parametrize(
    ("state", "is_paused", "said"),
    [
        ("up_for_reschedule", False, "nightly 2025-05-02: cpu.measure waits. The reason."),
        ("up_for_retry", False, "failed, and will be tried again. The reason."),
        ("scheduled", False, "waits for the pool gpu"),
        (None, True, "The DAG nightly is paused"),
    ],
)
def test_each_kind_of_wait_is_explained_once(monkeypatch, caplog, state, is_paused, said):
    monkeypatch.setattr(watch, "_SECONDS_BEFORE_POOL_IS_BLAMED", -1)
    task = {"task_id": "cpu.measure", "map_index": -1, "try_number": 1, "pool": "gpu", "state": state}
    api = SimpleNamespace(
        runs=lambda: [DagRun(**RUN, state="running")],
        tasks=lambda run: [task],
        reason=lambda run, task: "The reason.",
        is_paused=lambda dag: is_paused,
    )
    watcher = watch.RunWatcher(api, lambda run: True)

    assert (watcher(), watcher()) == (False, False)

    (message,) = caplog.messages
    assert said in message
