from pathlib import Path

import yaml

EXAMPLE = Path(__file__).parents[3] / "docs" / "examples" / "pull-request.yml"


def test_the_example_lets_nothing_of_a_pull_request_near_its_secrets():
    workflow = yaml.load(EXAMPLE.read_text(), yaml.BaseLoader)
    (job,) = workflow["jobs"].values()
    (step,) = job["steps"]

    assert workflow["on"] == {"pull_request_target": {"types": ["labeled"]}}
    assert workflow["permissions"] == {"contents": "read"}
    assert "uses" not in step
    assert "${{" not in step["run"]
    from_event = [value for value in step["env"].values() if "github.event" in value]
    assert all(value.endswith((".number }}", ".sha }}")) for value in from_event)
