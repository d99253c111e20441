"""Airflow on PostgreSQL, with only the rights of docker/, beside a real cluster and a real S3 server.

tests/cluster/run.sh provides the cluster. docs/architecture.md says how to use one of your own.
"""

import email
import email.policy
import json
import os
import secrets
import shutil
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import boto3
import pytest
from aiosmtpd.controller import Controller
from minio import MinioAdmin
from minio.credentials import StaticProvider

from tests import programs, servers, toy
from tests.cluster.admin import DOCKER, Cluster
from tests.conftest import isolate
from tests.dags.site import Site
from tests.relay import relay
from torchhound.builds.workspace import Workspace
from torchhound.embedded.installation import Installation
from torchhound.embedded.server import running

PLACEHOLDERS = {
    "TRUSTED_BUCKET": "nights",
    "TRUSTED_STORE": "nights/perf",
    "PULL_REQUEST_BUCKET": "pulls",
    "PULL_REQUEST_STORE": "pulls",
}
SETTINGS = """
runner = "kubernetes"
retries = 1
retry_seconds = 1
store = "s3://nights/perf"
repo = "git://{git}/repo"
suite = "suite.py"
measuring = {{ seconds = 0.02, timeout = 600 }}
judging = {{ min_pairs = 3, limits = [{{ floor = 0.5, tolerance = 1.0 }}] }}
package = "toy"
bisecting.builders = 2
nightly = {{ self_check_cases = 0, late_hours = 0.003 }}

[targets.first]
pod = {{ cpu = 1, memory = "1Gi", disk = "0", gpus = 1, shared_memory = "64Mi" }} # first

[targets.second]
probation_nights = 5
pod = {{ cpu = 1, memory = "1Gi", disk = "0", gpus = 1, shared_memory = "64Mi" }} # second

[kubernetes]
image = "localhost/torchhound-runner:test"
secret = "job"
cache_volume.persistentVolumeClaim.claimName = "cache"
builder = {{ cpu = 1, memory = "1Gi", disk = "0", image = "localhost/torchhound-builder:test" }}
pull_requests = {{ store = "s3://pulls", secret = "pull-request" }}

[kubernetes.variables]
AWS_ENDPOINT_URL = "http://{s3}"
AWS_DEFAULT_REGION = "us-east-1"
AWS_EC2_METADATA_DISABLED = "true"
AWS_MAX_ATTEMPTS = "1"
GATE = "http://{gate}"
TORCHHOUND_HOME = "/var/lib/torchhound/{cache}"

[[notices.notifiers]]
notifier = "airflow.providers.smtp.notifications.smtp.SmtpNotifier"
arguments.to = "on-call@example.invalid"
arguments.from_email = "torchhound@example.invalid"
arguments.subject = "{{{{ torchhound.subject }}}}"
arguments.html_content = "<pre>{{{{ torchhound.body }}}}</pre>"
"""


@dataclass
class ClusterSite(Site):
    cluster: Cluster
    database: str
    networks: dict
    gate: SimpleNamespace
    """A suite may call `$GATE`, and gets what `gate.answer()` returns, when it does."""
    mails: list
    keys: dict
    secrets: list

    @contextmanager
    def settings(self, *replacements):
        """Tasks read the file as they start."""
        path = self.folder / "torchhound.toml"
        original = changed = path.read_text()
        for old, new in replacements:
            assert old in changed
            changed = changed.replace(old, new)
        path.write_text(changed)
        try:
            yield
        finally:
            path.write_text(original)

    def mail(self, *words):
        """Wait for a mail that holds all the words."""
        deadline = time.monotonic() + 180

        def has_come():
            assert time.monotonic() < deadline, self.mails
            return any(all(word in mail for word in words) for mail in self.mails)

        self.server.wait_until(has_come)


def s3_users(port):
    """Each of docker/policies gets a user. Returns their variables."""
    client = boto3.Session().client("s3", endpoint_url=f"http://127.0.0.1:{port}")
    admin = MinioAdmin(
        endpoint=f"127.0.0.1:{port}", credentials=StaticProvider(*programs.ROOT_KEYS), secure=False
    )
    keys = {}
    for bucket in ("nights", "pulls"):
        client.create_bucket(Bucket=bucket)
    for path in DOCKER.glob("policies/*.json"):
        policy, user, secret = path.read_text(), path.stem, secrets.token_hex(12)
        for placeholder, place in PLACEHOLDERS.items():
            policy = policy.replace(placeholder, place)
        admin.policy_add(user, policy=json.loads(policy))
        admin.user_add(user, secret)
        admin.attach_policy([user], user=user)
        keys[user] = {"AWS_ACCESS_KEY_ID": user, "AWS_SECRET_ACCESS_KEY": secret}
    return keys


@contextmanager
def gate_server(host):
    gate = SimpleNamespace(answer=lambda: "")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            answer = gate.answer()
            self.send_response_only(200)
            self.end_headers()
            self.wfile.write(answer.encode())

    with ThreadingHTTPServer((host, 0), Handler) as server:
        server.handle_error = lambda *_: None  # the pod that asked may have been ended since
        threading.Thread(target=server.serve_forever, daemon=True).start()
        gate.address = f"{host}:{server.server_port}"
        try:
            yield gate
        finally:
            server.shutdown()


@contextmanager
def mail_server(mails):
    class Handler:
        async def handle_DATA(self, server, session, envelope):
            mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
            mails.append(f"{mail['subject']}\n{mail.get_body().get_content()}")
            return "250 OK"

    controller = Controller(
        Handler(), "127.0.0.1", programs.free_port(), ready_timeout=60, server_hostname="test"
    )
    controller.start()
    try:
        extra = {"disable_tls": True, "disable_ssl": True}
        yield json.dumps({"conn_type": "smtp", "host": "127.0.0.1", "port": controller.port, "extra": extra})
    finally:
        controller.stop()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    if not {"TEST_KUBECONFIG", "TEST_HOST"} <= os.environ.keys():
        pytest.skip("no cluster: run.sh starts one only as root on cgroup v1, with apt and micromamba")
    folder, host = tmp_path_factory.mktemp("site"), os.environ["TEST_HOST"]
    history, mails = toy.History(folder / "repo"), []
    password, cache = secrets.token_hex(12), f"torchhound-cache-{secrets.token_hex(4)}"
    with ExitStack() as stack:
        enter = stack.enter_context
        monkeypatch = enter(pytest.MonkeyPatch.context())
        isolate(monkeypatch, folder)
        for name in [
            name for name in os.environ if name.startswith("TORCHHOUND_") and name != "TORCHHOUND_HOME"
        ]:
            monkeypatch.delenv(name)
        ports = {
            "s3": enter(programs.minio(folder)),
            "git": enter(programs.git_daemon(folder)),
            "index": urlsplit(enter(servers.serve(folder / "index", login=f"reader:{password}"))).port,
        }
        networks = {name: enter(relay(port, host)) for name, port in ports.items()}
        addresses = {name: network.address for name, network in networks.items()}
        gate, keys = enter(gate_server(host)), s3_users(ports["s3"])
        index_url = {"TORCHHOUND_INDEX_URL": f"http://reader:{password}@{addresses['index']}"}
        cluster = enter(Cluster(os.environ["TEST_KUBECONFIG"]))
        stack.callback(
            shutil.rmtree, Path("/tmp", cache), ignore_errors=True
        )  # where the node is this machine
        cluster.add_secret("job", keys["job"] | index_url)
        cluster.add_secret("pull-request", keys["pull-request"])
        (folder / "torchhound.toml").write_text(SETTINGS.format(**addresses, gate=gate.address, cache=cache))
        (folder / "suite.py").write_text(toy.SUITE)
        token = cluster.write_airflows_kubeconfig(folder / "kubeconfig")
        variables = {
            "AIRFLOW_CONN_SMTP_DEFAULT": enter(mail_server(mails)),
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3']}",
            "KUBECONFIG": str(folder / "kubeconfig"),
        }
        for name, value in (variables | keys["airflow"] | index_url).items():
            monkeypatch.setenv(name, value)
        workspace, database = Workspace(), enter(programs.postgres())
        on_sqlite, on_postgres = Installation.variables, {"AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": database}
        monkeypatch.setattr(Installation, "variables", lambda *given: on_sqlite(*given) | on_postgres)
        server = enter(running(workspace.settings, scheduled=False))
        planted = [password, token, *(each["AWS_SECRET_ACCESS_KEY"] for each in keys.values())]
        index = toy.Index(folder / "index", "")
        site = ClusterSite(
            folder, server, index, history, workspace, cluster, database, networks, gate, mails, keys, planted
        )
        variables = dict(os.environ)
        site.command = lambda *words, **more: subprocess.run(
            words, env=variables | more, cwd=folder, capture_output=True, text=True
        )
        yield site
