"""The test cluster, as its administrator sees it."""

import json
import subprocess
import threading
from pathlib import Path

from tests import programs

DOCKER = Path(__file__).parents[2] / "docker"
NAMESPACE = "torchhound-jobs"
CACHE = """
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: torchhound-cache}, spec: {
  storageClassName: "", capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /tmp}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: cache}, spec: {volumeName: torchhound-cache,
  storageClassName: "", resources: {requests: {storage: 1Gi}}, accessModes: [ReadWriteOnce]}}
"""


class Cluster:
    """While it is open, docker/kubernetes is applied, and `seen` gets every state of every pod."""

    def __init__(self, kubeconfig):
        self._command = [programs.find("kubectl"), "--kubeconfig", kubeconfig, "--namespace", NAMESPACE]
        self.seen = []

    def kubectl(self, *arguments, text=None, namespaced=True):
        command = self._command if namespaced else self._command[:-2]
        done = subprocess.run([*command, *map(str, arguments)], input=text, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def __enter__(self):
        for name in ("rbac", "network"):
            self.kubectl(
                "apply", "--validate=strict", "-f", DOCKER / f"kubernetes/{name}.yaml", namespaced=False
            )
        self.kubectl("apply", "-f-", text=CACHE)
        watch = [*self._command, "get", "pods", "--watch", "--output", "jsonpath={@}{'\\n'}"]
        self._watch = subprocess.Popen(watch, stdout=subprocess.PIPE, text=True)
        threading.Thread(target=self._follow, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._watch.terminate()
        self._watch.wait()
        self.kubectl("delete", "pods,secrets", "--all")

    def _follow(self):
        with self._watch.stdout as lines:
            for line in lines:
                self.seen.append(json.loads(line))

    def pods(self):
        return json.loads(self.kubectl("get", "pods", "--output", "json"))["items"]

    def add_secret(self, name, variables):
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": variables}
        self.kubectl("apply", "-f-", text=json.dumps(secret))

    def evict(self, name):
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        path = f"/api/v1/namespaces/{NAMESPACE}/pods/{name}/eviction"
        self.kubectl("create", "--raw", path, "-f-", text=json.dumps(eviction))

    def write_airflows_kubeconfig(self, path):
        """One with only the service account's token, which this returns."""
        config = json.loads(self.kubectl("config", "view", "--minify", "--flatten", "--output", "json"))
        token = self.kubectl(
            "create", "token", "torchhound-airflow", "--namespace=airflow", "--duration=2h"
        ).strip()
        config["users"][0]["user"] = {"token": token}
        path.write_text(json.dumps(config))
        return token
