"""A made-up checkout, laid out as TorchBench is, on toy wheels called torch and torchvision."""

import textwrap
from pathlib import Path

import pytest

from tests import toy
from torchhound.base.errors import TorchhoundError
from torchhound.builds.companions import with_companions
from torchhound.builds.resolve import resolve
from torchhound.builds.workspace import Workspace
from torchhound.comparisons.comparison import judge_comparison, plan_comparison
from torchhound.demo.index_server import write_page
from torchhound.measure.experiment import run_experiment
from torchhound.suites import torchbench
from torchhound.suites.shipping import pack_suite, suite_requirements

FILES = {
    "__init__.py": "import numpy, psutil, yaml",
    "util/experiment/instantiator.py": """
        import importlib
        from types import SimpleNamespace as TorchBenchModelConfig

        def load_model(config):
            assert (config.device, config.batch_size, config.extra_args) == ("cpu", None, [])
            return importlib.import_module(f"torchbenchmark.models.{config.name}").Model(config.test)
    """,
    "util/model.py": """
        import torch

        class Base:
            def __init__(self, test):
                self.invoke = getattr(self, test)()
            def train(self):
                return torch.rest
            def eval(self):
                return torch.work
            def quantize(self):
                import torchaudio
    """,
    "util/vision.py": "import torchvision\nfrom .model import Base",
    "models/plain/__init__.py": "from ...util.model import Base as Model",
    "models/plain/unused.py": "import torchvision",
    "models/seeing/__init__.py": """
        from torchbenchmark.util.vision import Base

        class Model(Base):
            def train(self):
                raise NotImplementedError("inference only")
    """,
    "models/hearing/__init__.py": "open('imported', 'w').close()\ndef load():\n    from . import audio",
    "models/hearing/audio.py": "from torchaudio import transforms",
    "models/needy/__init__.py": "import timm",
    "models/notes/README.md": "No model.",
}


@pytest.fixture
def checkout(tmp_path):
    for name, text in FILES.items():
        path = tmp_path / "bench märk" / "torchbenchmark" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
    return tmp_path / "bench märk"


@pytest.fixture
def publish(index, pip, monkeypatch):
    """Put a wheel on an index that is both the nightly one and pip's only one."""
    monkeypatch.setenv("TORCHHOUND_PACKAGE", "torch")
    pip(index_url=f"{index.url}/cpu")

    def put(name, version, code=None, requires=(), files=None):
        toy.make_wheel(index.root / "cpu", version, code, name=name, requires=requires, files=files)
        write_page(index.root, "cpu", name)

    put("numpy", "1.0", "import random")
    put("psutil", "1.0")
    put("pyyaml", "1.0", files={"yaml.py": ""})
    return put


def test_models_run_as_cases_with_the_torchvision_of_each_build(checkout, publish):
    for torch, work, vision in (("2.4.1", 1, "0.19.1"), ("2.13.0", 4, "0.28.0"), ("2.14.0", 1, "0.29.0")):
        publish("torch", torch, toy.source(work))
        publish("torchvision", vision, requires=[f"torch=={torch}"])
    workspace = Workspace()
    builds = "torch==2.4.1", "torch==2.13.0"
    job = plan_comparison(workspace, "run", *builds, suite=checkout.name, keyword="ee")

    run_experiment(job, workspace)

    comparison = judge_comparison(workspace.store, job)
    rows = {row.case: row for row in comparison.verdicts if row.metric == "latency"}
    assert {name: row.verdict for name, row in rows.items()} == {
        "test_eval[seeing-eager]": "regressed",
        **dict.fromkeys(
            ("test_train[seeing-eager]", "test_eval[needy-eager]", "test_train[needy-eager]"), "failing"
        ),
    }
    assert "unsupported in both arms" in rows["test_train[seeing-eager]"].detail
    assert "No module named 'timm'" in rows["test_eval[needy-eager]"].detail
    conditions = comparison.conditions
    assert (conditions.control["torchvision"], conditions.treatment["torchvision"]) == ("0.19.1", "0.28.0")
    assert not Path("imported").exists()


@pytest.mark.parametrize(
    ("keyword", "extras"),
    [
        ("plain", []),
        ("eval[seeing", ["torchvision"]),
        ("hearing", ["torchaudio"]),
        ("", ["torchvision", "torchaudio"]),
    ],
)
def test_a_library_is_installed_only_for_the_models_that_import_it(checkout, keyword, extras):
    selection = pack_suite(str(checkout)).model_copy(update={"keyword": keyword})
    assert suite_requirements(selection) == ["numpy", "psutil", "PyYAML", *extras]


def test_a_nightly_gets_the_library_that_pins_it_and_never_one_that_pins_nothing(publish):
    for day in (22, 23, 24):
        publish("torch", f"2.14.0.dev202612{day}+cpu")
    publish("torchvision", "0.29.0.dev20261223+cpu", requires=["torch==2.14.0.dev20261222"])
    publish("torchvision", "0.29.0.dev20261224+cpu", requires=["torch==2.14.0.dev20261223"])
    publish("torchvision", "0.1.6", requires=["torch"])
    workspace = Workspace()

    def installed(night):
        build = resolve(f"nightly:{night}", workspace)
        with workspace.environments.open(build, with_companions(build, ["torchvision"])) as environment:
            return environment.packages["torchvision"]

    assert installed("2026-12-22") == "0.29.0.dev20261223+cpu"
    with pytest.raises(TorchhoundError, match="Cannot install nightly:2026-12-24"):
        installed("2026-12-24")


def test_a_nightly_whose_torchvision_is_missing_does_not_get_a_release_instead(publish):
    for version in ("2.14.1", "2.15.0.dev20261223+cpu", "2.15.0.dev20261224+cpu"):
        publish("torch", version)
    publish("torchvision", "0.30.0.dev20261223+cpu", requires=["torch==2.15.0.dev20261223"])
    publish("torchvision", "0.29.1", requires=["torch>=2.14.0"])
    workspace = Workspace()

    def installed(written, requirement="torchvision"):
        build = resolve(written, workspace)
        with workspace.environments.open(build, with_companions(build, [requirement])) as environment:
            return environment.packages["torchvision"]

    assert installed("nightly:2026-12-23") == "0.30.0.dev20261223+cpu"
    with pytest.raises(TorchhoundError, match="Cannot install nightly:2026-12-24"):
        installed("nightly:2026-12-24")
    assert installed("torch==2.14.1") == installed("nightly:2026-12-24", "torchvision==0.29.1") == "0.29.1"


def test_an_old_torch_does_not_get_the_latest_torchaudio_and_a_users_pin_wins(publish):
    publish("torch", "2.4.1")
    publish("torchaudio", "2.4.1", requires=["torch==2.4.1"])
    publish("torchaudio", "2.11.0")
    workspace = Workspace()
    build = resolve("torch==2.4.1", workspace)

    with workspace.environments.open(build, with_companions(build, [], ["torchaudio"])) as environment:
        assert environment.packages["torchaudio"] == "2.4.1"
    assert with_companions(build, ["torchaudio==2.11.0"], ["torchaudio"]) == ["torchaudio==2.11.0"]


def test_editing_a_model_redefines_only_its_own_cases(checkout):
    def definitions():
        names = {}
        exec(torchbench.suite_source(checkout).replace(b"sys.path.insert", b"print"), names)
        return {name: case.definition for name, case in names.items() if name.startswith("bench_")}

    before = definitions()
    (checkout / "torchbenchmark/models/hearing/audio.py").write_text("import torchaudio")

    assert len(set(before.values())) == 8
    assert {name for name, _ in before.items() - definitions().items()} == {
        "bench_test_train[hearing-eager]",
        "bench_test_eval[hearing-eager]",
    }


def test_another_folder_is_refused(checkout):
    with pytest.raises(TorchhoundError, match="is no TorchBench checkout"):
        pack_suite(str(checkout / "torchbenchmark"))
