import json

import pytest

from torchhound.base.errors import TorchhoundError
from torchhound.builds.pod_recipes import recipe_in_pod
from torchhound.cluster.causes import cause_of
from torchhound.cluster.manifest import GPU, pod_manifest
from torchhound.cluster.pools import pools
from torchhound.settings.loading import load_settings

SETTINGS = """
runner = "kubernetes"
store = "s3://nights"
repo = "https://user:hunter2@example.invalid/pytorch"
recipe.command = "make -j$(nproc) PID=$$ {{ ds }}"
targets.cpu = {}
targets.h100 = { device = "cuda", nodes = 3, pod = { node_selector = { gpu = "h100" } } }
"""


@pytest.fixture
def settings(tmp_path):
    def load(more=""):
        (tmp_path / "torchhound.toml").write_text(SETTINGS + more)
        return load_settings()

    return load


def order(target, **more):
    return {"job": "experiment/1", "label": "", "target": target, **more}


def container(pod):
    return pod["spec"]["containers"][0]


@pytest.mark.parametrize(("target", "gpus"), [("h100", "1"), ("cpu", None), (None, None)])
def test_only_a_cuda_target_asks_for_a_gpu(settings, target, gpus):
    resources = container(pod_manifest(settings(), order(target)))["resources"]
    assert resources["requests"] == resources["limits"] | {"ephemeral-storage": "30Gi" if target else "60Gi"}
    assert resources["limits"].get(GPU) == gpus


def test_the_pod_gets_the_settings_as_written_but_for_passwords(settings):
    arguments = container(pod_manifest(settings(), order(None)))["args"]
    as_received = arguments[arguments.index("--settings") + 1].replace("$$", "$")

    in_pod = load_settings(values=json.loads(as_received))

    assert in_pod.recipe == settings().recipe
    assert in_pod.repo == "https://example.invalid/pytorch"
    assert in_pod.target_for("cuda").device == "cuda"


def test_a_targets_own_repository_and_recipe_reach_the_pod_without_their_secrets(settings, monkeypatch):
    repo = "https://me:hunter2-own@example.invalid/mine"
    ours = settings(
        f'targets.mine = {{ branch = "main", package = "mine", repo = "{repo}", recipe.command = "make" }}'
    )
    arguments = container(pod_manifest(ours, order(None)))["args"]
    assert "hunter2" not in json.dumps(arguments)
    monkeypatch.setenv("TORCHHOUND_TARGETS__MINE__REPO", repo)  # from the pods' Secret

    in_pod = load_settings(values=json.loads(arguments[3].replace("$$", "$"))).of_target("mine")

    assert (in_pod.package, in_pod.repo, in_pod.recipe.command) == ("mine", repo, "make")


SECRET_RECIPE = """
recipe.variables.USE_CUDA = "0"
recipe.variables.LICENSE_KEY = "hunter2-key"
recipe.variables.MIRROR = "https://me:hunter2@example.invalid"
recipe.libraries.vision = "https://me:hunter2@example.invalid/vision"
kubernetes.pull_requests.store = "s3://pulls"
"""


def recipe_of(pod):
    arguments = container(pod)["args"]
    return recipe_in_pod(load_settings(values=json.loads(arguments[3].replace("$$", "$"))).recipe)


def test_a_trusted_pod_takes_the_recipes_secrets_from_its_secret(settings, monkeypatch):
    ours = settings(SECRET_RECIPE)
    pod = pod_manifest(ours, order(None))
    assert "hunter2" not in json.dumps(pod)
    with pytest.raises(TorchhoundError, match="Add LICENSE_KEY, MIRROR to the Secret"):
        recipe_of(pod)

    for name in ("LICENSE_KEY", "MIRROR"):
        monkeypatch.setenv(name, ours.recipe.variables[name])
    monkeypatch.setenv("TORCHHOUND_RECIPE__LIBRARIES", json.dumps(ours.recipe.libraries))

    assert recipe_of(pod) == ours.recipe


def test_a_pull_request_builds_without_the_recipes_secrets(settings, caplog):
    recipe = recipe_of(pod_manifest(settings(SECRET_RECIPE), order(None, pull_request=7)))
    assert recipe.variables == {"USE_CUDA": "0"}
    assert "without the recipe's secrets: LICENSE_KEY, MIRROR" in caplog.text
    assert recipe.libraries == {"vision": "https://example.invalid/vision"}


@pytest.mark.parametrize("pull_request", [None, 7])
def test_only_well_known_build_settings_go_into_a_spec(settings, monkeypatch, pull_request):
    public = {"TORCH_CUDA_ARCH_LIST": "8.0;9.0", "CXXFLAGS": "-O2 -g", "LEVEL": "3", "FAST": "on"}
    secret = dict.fromkeys(["BUILD_KEY", "API_KEY_VALUE", "ARTIFACTORY_PW", "LICENSE"], "Zq8xLeakMe71")
    secret |= {"LICENSE_KEY": "supersecret", "PIN_TOKEN": "8273645519", "CMAKE_ARGS": "-DPASSWORD=hunter2"}
    unknown = {"FLAVOR": "vanilla"}
    lines = [f'recipe.variables.{name} = "{value}"' for name, value in (public | secret | unknown).items()]
    ours = settings("\n".join([*lines, 'kubernetes.pull_requests.store = "s3://pulls"']))

    pod = pod_manifest(ours, order(None, pull_request=pull_request))

    assert not [value for value in (secret | unknown).values() if value in json.dumps(pod)]
    with pytest.raises(TorchhoundError, match="FLAVOR to the Secret"):
        recipe_of(pod)
    for name, value in (secret | unknown).items():
        monkeypatch.setenv(name, value)
    assert recipe_of(pod).variables == public | unknown | ({} if pull_request else secret)


def test_a_command_or_a_templates_variable_with_a_secret_stays_out_of_the_spec(
    settings, tmp_path, monkeypatch, caplog
):
    template = "spec: {containers: [{name: base, env: [{name: DB_PASSWORD, value: hunter2}]}]}"
    (tmp_path / "pod.yaml").write_text(template)
    with monkeypatch.context() as airflow:
        airflow.setenv("TORCHHOUND_RECIPE__COMMAND", "make --password hunter2")
        pod = pod_manifest(settings('kubernetes.template = "pod.yaml"'), order(None))

    assert "hunter2" not in json.dumps(pod)
    assert "Move DB_PASSWORD to the pods' Secret" in caplog.text
    with pytest.raises(TorchhoundError, match="TORCHHOUND_RECIPE__COMMAND"):
        recipe_of(pod)


def test_a_template_adds_and_overrides_and_still_avoids_the_nodes(settings, tmp_path):
    (tmp_path / "pod.yaml").write_text("""
spec:
  securityContext: {runAsUser: null}
  containers:
    - {name: base, env: [{name: HOME, value: /home}, {name: EXTRA, value: "1"}]}
  affinity:
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - {labelSelector: {matchLabels: {app: training}}, topologyKey: rack}
""")
    pod = pod_manifest(settings('kubernetes.template = "pod.yaml"'), order("h100", avoid=["one", "two"]))

    variables = [(each["name"], each.get("value")) for each in container(pod)["env"]]
    assert {("HOME", "/home"), ("EXTRA", "1"), ("MAX_JOBS", "8")} <= set(variables)
    assert len(dict(variables)) == len(variables)
    assert "runAsUser" not in pod["spec"]["securityContext"]
    assert pod["spec"]["nodeSelector"] == {"gpu": "h100"}
    (required,) = pod["spec"]["affinity"]["podAntiAffinity"].values()
    assert [term["topologyKey"] for term in required] == ["rack", "kubernetes.io/hostname"]


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("", "must run apart"),
        ('kubernetes.pull_requests.store = "s3://nights/pulls"', "another bucket"),
        (
            'kubernetes = { secret = "a", pull_requests = { store = "s3://pulls", secret = "a" } }',
            "of its own",
        ),
        ('kubernetes.pull_requests = { store = "s3://pulls", template = "none.yaml" }', "none.yaml"),
    ],
)
def test_a_pull_request_shares_nothing(settings, more, message):
    with pytest.raises(TorchhoundError, match=message):
        pod_manifest(settings(more), order("cpu", pull_request=7))


def test_each_target_has_a_pool_only_in_pods(settings, monkeypatch):
    assert pools(settings()) == {
        "torchhound_device_cpu": 1,
        "torchhound_device_h100": 3,
        "torchhound_builds": 1,
    }
    local = settings().model_copy(update={"runner": "local"})
    assert pools(local) == {"torchhound_device": 1, "torchhound_builds": 1}


def ended(**terminated):
    return {"containerStatuses": [{"state": {"terminated": terminated}}]}


@pytest.mark.parametrize(
    ("status", "cause"),
    [
        (ended(exitCode=137, reason="OOMKilled"), "OOMKilled. Give the pod more memory."),
        (ended(exitCode=2, message="Pair 1\ntorchhound: No store\n"), "Exit status 2: torchhound: No store"),
        (ended(exitCode=137) | {"reason": "Evicted", "message": "Low on disk."}, "Evicted: Low on disk."),
        ({"phase": "Running"}, "It is still Running."),
    ],
)
def test_the_cause_of_a_failure_is_read_from_the_pods_status(status, cause):
    assert cause_of(status) == cause
