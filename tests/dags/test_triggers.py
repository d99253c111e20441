import pytest


class Runs:
    """The one question that a task can ask Airflow about other runs."""

    def __init__(self, states):
        self.states = {
            f"b-attempt-{attempt}-round-{number}": state for (attempt, number), state in states.items()
        }

    def get_dr_count(self, dag_id, run_ids, states=None):
        return sum(run in self.states and (not states or self.states[run] in states) for run in run_ids)


@pytest.mark.parametrize(
    ("states", "expected"),
    [
        ({}, "b-attempt-1-round-1"),
        ({(1, 1): "queued"}, None),
        ({(1, 1): "success", (1, 2): "running"}, None),
        ({(1, 1): "success", (1, 2): "failed"}, "b-attempt-2-round-1"),
        ({(1, 1): "failed", (2, 1): "success", (2, 2): "running"}, None),
        ({(1, 1): "failed", (2, 1): "failed"}, "b-attempt-3-round-1"),
    ],
)
def test_a_bisection_is_started_again_only_when_no_run_of_it_is_live(states, expected):
    from torchhound_airflow.triggers import next_attempt

    trigger = next_attempt(Runs(states), "b")

    assert (trigger and trigger["trigger_run_id"]) == expected
