"""Keeps a pod off certain nodes: each of them gets a small marker pod, and the pod avoids the markers.

A node affinity would be simpler, but Karpenter starts no node for a pod that names a node or a host name.
"""

from typing import Any

from torchhound.base.ids import digest

_LABEL = "torchhound/avoided-node"  # holds a digest, because a node's name can be too long for a label
_GATE = {"name": "torchhound/markers"}
# With a lower priority than its pod's, the scheduler would evict a marker to make room for that pod.
_INHERITED = ("serviceAccountName", "securityContext", "imagePullSecrets", "priorityClassName")

RELEASE = {"spec": {"schedulingGates": [_GATE | {"$patch": "delete"}]}}
"""The patch that lets the pod be scheduled, once its markers exist."""


def keep_off(pod: dict[str, Any], nodes: list[str]) -> None:
    """Add to the pod's manifest that it waits for its markers, and then shares no node with one."""
    if not nodes:
        return
    markers = {"matchExpressions": [{"key": _LABEL, "operator": "In", "values": list(map(digest, nodes))}]}
    rules = pod["spec"].setdefault("affinity", {}).setdefault("podAntiAffinity", {})
    required = rules.setdefault("requiredDuringSchedulingIgnoredDuringExecution", [])
    required.append({"labelSelector": markers, "topologyKey": "kubernetes.io/hostname"})
    pod["spec"].setdefault("schedulingGates", []).append(_GATE)


def marker_pod(pod: dict[str, Any], container: str, node: str) -> dict[str, Any]:
    """`pod` is as the cluster has stored it. It owns the marker, so the cluster deletes the two together."""
    metadata, spec = pod["metadata"], pod["spec"]
    job = next(each for each in spec["containers"] if each["name"] == container)
    sleeper = {
        "name": "marker",
        "image": job["image"],  # the node has run a job, so it has this image
        "command": ["sleep", "infinity"],
        "resources": {"limits": {"cpu": "50m", "memory": "64Mi"}},
        "securityContext": job.get("securityContext", {}),
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": f"marker-{digest(metadata['uid'], node)}",
            "labels": {
                "app.kubernetes.io/name": "torchhound",
                "app.kubernetes.io/component": "marker",
                _LABEL: digest(node),
            },
            "ownerReferences": [
                {"apiVersion": "v1", "kind": "Pod", "name": metadata["name"], "uid": metadata["uid"]}
            ],
        },
        "spec": {
            **{key: spec[key] for key in _INHERITED if key in spec},
            "nodeName": node,
            "tolerations": [{"operator": "Exists"}],
            "automountServiceAccountToken": False,
            "terminationGracePeriodSeconds": 1,  # as a container's first process, `sleep` ignores SIGTERM
            "containers": [sleeper],
        },
    }
