"""Explains in one line why a pod did not finish."""

from collections.abc import Iterator, Mapping
from typing import Any

from torchhound.base.errors import INPUT_ERROR_STATUS
from torchhound.base.programs import last_lines

_HINTS = {
    "OOMKilled": "Give the pod more memory.",
    "DeadlineExceeded": "Give the pod more hours, or the target more shards.",
    "Unschedulable": "Check the pod's resources, node selector and tolerations.",
}


def cause_of(status: Mapping[str, Any]) -> str:
    """`status` is the pod's, from the API. A reason from the cluster is preferred to the job's output."""
    for reason, message in _reasons(status):
        parts = (f"{reason}:" if message else f"{reason}.", message, _HINTS.get(reason))
        return " ".join(filter(None, parts))
    return f"It is still {status.get('phase', 'Pending')}."


def bad_input_in(status: Mapping[str, Any]) -> str:
    """The job's message if it ended because of bad input, which another pod would meet too. Else empty."""
    for container in status.get("containerStatuses", ()):
        if (ended := container["state"].get("terminated")) and ended["exitCode"] == INPUT_ERROR_STATUS:
            return last_lines(ended.get("message", ""), lines=1).removeprefix("torchhound: ")
    return ""


def _reasons(status: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    if "reason" in status:
        yield status["reason"], status.get("message", "")
    for condition in status.get("conditions", ()):
        if (condition["type"], condition["status"]) in {
            ("DisruptionTarget", "True"),
            ("PodScheduled", "False"),
        }:
            yield condition.get("reason", condition["type"]), condition.get("message", "")
    for container in (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())):
        if waiting := container["state"].get("waiting"):
            yield waiting.get("reason", "Waiting"), waiting.get("message", "")
        elif (ended := container["state"].get("terminated")) and ended["exitCode"]:
            code, reason = ended["exitCode"], ended.get("reason", "Error")
            if reason == "OOMKilled":
                yield reason, ""
            elif code > 128:
                yield f"Killed by signal {code - 128}", ""
            else:
                yield f"Exit status {code}", last_lines(ended.get("message", ""), lines=1)
