"""Builds the manifest of the pod that runs a job."""

import datetime as dt
import json
import logging
import math
from pathlib import Path
from typing import Any

import yaml

from torchhound.base.addresses import public_address
from torchhound.base.errors import TorchhoundError
from torchhound.base.files import MOST_TYPED_BYTES, read_bytes, reading
from torchhound.base.secrets import holds_secret
from torchhound.builds.commits import public_location
from torchhound.builds.pod_recipes import recipe_for_pod
from torchhound.cluster.markers import keep_off
from torchhound.cluster.orders import Order, is_trusted, store_of
from torchhound.measure.machine import NODE_VARIABLE
from torchhound.settings.cluster import Access, BenchmarkPod, Placement
from torchhound.settings.model import PREFIX, Settings, Target

log = logging.getLogger(__name__)

Manifest = dict[str, Any]

CONTAINER = "base"
GPU = "nvidia.com/gpu"
_HOME = "/var/lib/torchhound"
_USER = 1000
# The settings that a job needs in addition to its stored description.
_SHARED = {"package", "cache_gb", "store_outage_seconds", "measuring", "judging"}
_MEMORY_MARGIN = 0.1  # the share of its memory that a pod keeps free


def pod_manifest(settings: Settings, order: Order) -> Manifest:
    cluster, trusted = settings.kubernetes, is_trusted(order)
    access: Access = cluster if trusted else cluster.pull_requests
    placement = _placement(settings, order)
    arguments = ["run-job", order["job"], "--settings", _pod_settings(settings, order)]
    arguments += [f"--not-on={node}" for node in order.get("avoid", [])]
    resources = {"cpu": str(placement.cpu), "memory": placement.memory}
    volumes = {_HOME: (cluster.cache_volume if trusted else {}) or {"emptyDir": {}}}
    volumes["/tmp"] = {"emptyDir": {}}
    tolerations = list(placement.tolerations)
    if isinstance(placement, BenchmarkPod):
        arguments += ["--memory-margin", str(_MEMORY_MARGIN)]
        volumes["/dev/shm"] = {"emptyDir": {"medium": "Memory", "sizeLimit": placement.shared_memory}}
        if placement.gpus:
            resources[GPU] = str(placement.gpus)
            tolerations.append({"key": GPU, "operator": "Exists", "effect": "NoSchedule"})
    variables = {
        "HOME": "/tmp",
        f"{PREFIX}HOME": _HOME,
        "MAX_JOBS": str(placement.cpu),
        "AWS_MAX_ATTEMPTS": "10",  # about 13 s, for a new pod whose network is not ready yet
        **cluster.variables,
    }
    names = {path: Path(path).name for path in volumes}
    container = {
        "name": CONTAINER,
        "image": placement.image or cluster.image,
        "args": list(map(_literal, arguments)),
        "env": [
            {"name": NODE_VARIABLE, "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}},
            *({"name": name, "value": _literal(value)} for name, value in variables.items()),
        ],
        "envFrom": [{"secretRef": {"name": access.secret}}] if access.secret else [],
        # Disk has no limit, because a pod that passes one is evicted even from a node with room.
        "resources": {"requests": resources | {"ephemeral-storage": placement.disk}, "limits": resources},
        "volumeMounts": [{"name": name, "mountPath": path} for path, name in names.items()],
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    pod = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            # EKS gives one network policy to all pods whose names differ only in their random ending.
            **({} if trusted else {"name": "untrusted"}),
            "namespace": cluster.namespace,
            "labels": {
                "app.kubernetes.io/name": "torchhound",
                "app.kubernetes.io/component": "benchmark" if order["target"] else "build",
                "torchhound/trusted": str(trusted).lower(),
            },
            "annotations": {
                "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
                "karpenter.sh/do-not-disrupt": "true",
            },
        },
        "spec": {
            "restartPolicy": "Never",
            "activeDeadlineSeconds": math.ceil(placement.hours * 3600),
            "serviceAccountName": access.service_account,
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "nodeSelector": placement.node_selector,
            "tolerations": tolerations,
            "securityContext": {
                "runAsNonRoot": True,
                **dict.fromkeys(("runAsUser", "runAsGroup", "fsGroup"), _USER),
                "fsGroupChangePolicy": "OnRootMismatch",  # a cache holds a million files
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "containers": [container],
            "volumes": [{"name": names[path], **source} for path, source in volumes.items()],
        },
    }
    pod = _merge(pod, _template(access.template)) if access.template else pod
    if removed := _remove_secret_variables(pod):
        log.warning("Secrets are left out of a pod's spec. Move %s to the pods' Secret.", ", ".join(removed))
    keep_off(pod, order.get("avoid", []))
    return pod


def longest_wait(settings: Settings, order: Order) -> dt.timedelta:
    """How long Airflow waits for the pod. A node enforces the pod's deadline, but a dead node cannot."""
    cluster, hours = settings.kubernetes, _placement(settings, order).hours
    return dt.timedelta(minutes=cluster.schedule_minutes + cluster.start_minutes, hours=hours)


def _placement(settings: Settings, order: Order) -> Placement:
    builder = settings.kubernetes.builder
    if order["target"] is None:
        return builder
    target = settings.target(order["target"])
    if order.get("without_gpu"):  # the target's own cores and memory may not fit those nodes
        nodes = {key: getattr(builder, key) for key in ("cpu", "memory", "node_selector", "tolerations")}
        return target.pod.model_copy(update={"gpus": 0, **nodes})
    return target.pod.model_copy(update={"gpus": target.gpus})


def _pod_settings(settings: Settings, order: Order) -> str:
    """The settings as JSON, without passwords. A pod gets those from its Secret, which overrides this."""
    targets = {name: _pod_target(target, order) for name, target in settings.targets.items()}
    places = {
        "store": store_of(order, settings),
        "index_url": public_address(settings.index_url),
        "repo": settings.repo and public_location(settings.repo),
    }
    shared = settings.model_dump(mode="json", include=_SHARED, exclude_defaults=True)
    recipe = recipe_for_pod(settings.recipe, is_trusted(order)).model_dump(exclude_defaults=True)
    return json.dumps(shared | places | {"recipe": recipe, "targets": targets})


def _pod_target(target: Target, order: Order) -> dict[str, Any]:
    own = {
        "package": target.package,
        "index_url": target.index_url and public_address(target.index_url),
        "repo": target.repo and public_location(target.repo),
        "recipe": recipe_for_pod(target.recipe, is_trusted(order)).model_dump(exclude_defaults=True),
    }
    return target.model_dump(include={"variant", "device"}) | {
        key: value for key, value in own.items() if value
    }


def _remove_secret_variables(pod: Manifest) -> list[str]:
    """Remove secrets that came from `kubernetes.variables` or a template, and return their names."""
    removed = []
    for container in (*pod["spec"].get("initContainers", ()), *pod["spec"]["containers"]):
        for variable in list(container.get("env", ())):
            if holds_secret(variable["name"], str(variable.get("value", "")).replace("$$", "$")):
                container["env"].remove(variable)
                removed.append(variable["name"])
    return removed


def _literal(text: str) -> str:
    """Kubernetes expands $(NAME), and reads $$ as $."""
    return text.replace("$", "$$")


def _template(path: str) -> Manifest:
    try:
        with reading(Path(path)):
            template = yaml.safe_load(read_bytes(Path(path), MOST_TYPED_BYTES))
    except yaml.YAMLError as error:
        raise TorchhoundError(f"Cannot read the pod template {path}: {error}") from error
    if not isinstance(template, dict) or not template.keys() & {"metadata", "spec"}:
        raise TorchhoundError(f"The pod template {path} is not a pod: it has no metadata and no spec.")
    return template


def _merge(ours: Any, theirs: Any) -> Any:
    """Tables merge by key and lists by `name`. Elsewhere theirs wins, and null removes."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        merged = ours | {key: _merge(ours.get(key), value) for key, value in theirs.items()}
        return {key: value for key, value in merged.items() if value is not None}
    if isinstance(ours, list) and isinstance(theirs, list):
        return list(_merge(_by_name(ours), _by_name(theirs)).values())
    return theirs


def _by_name(items: list[Any]) -> dict[str, Any]:
    return {item.get("name", repr(item)) if isinstance(item, dict) else repr(item): item for item in items}
