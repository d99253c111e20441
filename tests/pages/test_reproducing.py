"""What a developer takes away from an incident's page: the command, the suite and the traces."""

import json
import shlex
import zipfile
from pathlib import Path

import pytest

from tests import in_process, toy
from tests.nights.simulated import date
from tests.notify.github.made_up import build
from tests.pages.reader import Page
from torchhound.base.errors import TorchhoundError
from torchhound.builds.workspace import Workspace
from torchhound.cli.opening import workspace_for
from torchhound.comparisons.reproduce import reproduce_command
from torchhound.demo.index_server import write_page
from torchhound.nights.plan import plan_night
from torchhound.nights.runs import NightRun
from torchhound.pages.downloads import suite_path, write_download
from torchhound.pages.files import write_pages
from torchhound.pages.paths import DOWNLOADS, NoPageError
from torchhound.pages.site import Site
from torchhound.records.build import Build
from torchhound.records.jobs import Job, Selection
from torchhound.settings.loading import load_settings
from torchhound.store.jobs import save_job

cli = in_process.cli


def night_job(workspace, **fields):
    control, treatment = (build(date(night)).model_copy(update={"variant": "cu130"}) for night in (1, 2))
    usual = {
        "run": "r",
        "role": "night",
        "target": "gpu",
        "date": date(2),
        "selection": Selection(suite="full"),
    }
    return Job(
        **usual | fields, control=control, treatment=treatment, build_settings=workspace.build_settings
    )


def test_the_command_carries_the_sites_settings_and_none_of_its_secrets(monkeypatch):
    for name in ("PACKAGE", "INDEX_URL", "JUDGING__LIMITS"):
        monkeypatch.delenv(f"TORCHHOUND_{name}")
    recipe = {
        "command": "[ -f setup.py ] && make",
        "variables": {"USE_CUDA": "1", "LICENCE": "hunter2secret"},
    }
    recipe["libraries"] = {"toy.vision": "https://ada:hunter2secret@example.org/vision"}
    limits = [{"case": "c*", "floor": 0.01}, {"case": "other", "floor": 0.5}]
    index = "https://ada:hunter2secret@example.org/whl"
    site = load_settings(
        values={"package": "toy", "index_url": index, "recipe": recipe, "judging": {"limits": limits}}
    )
    job = night_job(Workspace(site), device="cuda", judging=site.judging)
    before, after = (Build(name=f"git:https://example.org/repo@{name}") for name in "ab")

    words = shlex.split(reproduce_command(job, before, after, "conv", job.control))

    def values(flag):
        return [words[at + 1] for at, word in enumerate(words) if word == flag]

    theirs = workspace_for(assignments=values("--set"), variant=values("--variant")[0]).settings
    assert (theirs.package, theirs.index_url) == ("toy", "https://example.org/whl")
    assert (theirs.recipe.command, theirs.recipe.variables) == (recipe["command"], {"USE_CUDA": "1"})
    assert (theirs.target_for("cuda").variant, theirs.judging.limits) == ("cu130", site.judging.limits[:1])
    assert theirs.recipe.libraries == {"toy.vision": "https://example.org/vision"}
    assert "hunter2secret" not in f"{words} {job.model_dump_json()}"
    assert "recipe" not in reproduce_command(job, job.control, job.treatment, "conv")


@pytest.mark.full
def test_a_nights_command_runs_on_a_machine_with_no_settings(index, suite, cli, monkeypatch, tmp_path):
    for night, work in ((1, 1), (2, 10)):
        toy.make_wheel(index.root / "avx", f"1.0.dev{date(night):%Y%m%d}+avx", toy.source(work))
    write_page(index.root, "avx", "toy")
    site = load_settings(values={"suite": str(suite), "targets": {"xeon": {"variant": "avx"}}})
    plan = plan_night(Workspace(site), NightRun("xeon", date(2), "run"))
    job = next(job for job in plan.jobs if job.role == "night")
    for name in ("PACKAGE", "INDEX_URL", "JUDGING__LIMITS"):  # those that remain only keep the test short
        monkeypatch.delenv(f"TORCHHOUND_{name}")
    monkeypatch.setenv("TORCHHOUND_HOME", str(tmp_path / "developer"))

    done = cli(*shlex.split(reproduce_command(job, job.control, job.treatment, "work"))[1:])

    assert (done.returncode, "regressed" in done.stdout) == (1, True), done.stderr


def test_a_setting_on_the_command_line_overrides_a_variable_and_leaves_the_others():
    settings = workspace_for(assignments=["package=other", "measuring.timeout=5"]).settings
    assert (settings.package, settings.measuring.timeout, settings.measuring.seconds) == ("other", 5, 0.02)
    assert "suite" not in settings.model_fields_set


@pytest.mark.parametrize(
    ("assignment", "cause"),
    [
        ("package", "Write --set NAME=VALUE"),
        ("pakage=toy", "Did you mean package"),
        ("package.name=toy", "not a table"),
        ("measuring.timeout=soon", "Bad setting measuring.timeout"),
    ],
)
def test_a_bad_setting_on_the_command_line(assignment, cause):
    with pytest.raises(TorchhoundError, match=cause):
        workspace_for(assignments=[assignment])


def test_the_page_has_the_command_once_with_its_suite(full, stored, tmp_path):
    page = Page(Site(full, date(20)).page(f"incidents/{stored.slowdown.id}"))

    assert page.text.count("torchhound ab ") == 1
    (link,) = (each["href"] for each in page.all("a") if "download" in each)
    write_download(full.store, link.removeprefix("../downloads/"), tmp_path / "suite.py")
    assert "def bench_work" in (tmp_path / "suite.py").read_text()


def test_a_suite_of_several_files_is_one_archive(workspace, tmp_path):
    selection = Selection(
        suite="/site/cases.py", source="import lib.shapes", modules={"lib/shapes.py": "N = 3"}
    )
    job = save_job(workspace.store, night_job(workspace, selection=selection))
    write_download(workspace.store, suite_path(job).removeprefix(DOWNLOADS), tmp_path / "suite.zip")
    assert sorted(zipfile.ZipFile(tmp_path / "suite.zip").namelist()) == ["cases.py", "lib/shapes.py"]


def test_a_report_has_the_traces_of_a_store_that_has_moved_and_no_suite(full, stored, tmp_path):
    folder = f"bisections/{stored.slowdown.id}"
    path = Path(full.store.location, folder, "result.json")
    result = json.loads(path.read_text())
    result["culprits"][0]["traces"] = [
        f"s3://old/{folder}/traces/1-{arm}.json" for arm in ("control", "lost")
    ]
    path.write_text(json.dumps(result))
    full.store.create(f"{folder}/traces/1-control.json", b'{"traceEvents": []}')

    write_pages(full, tmp_path / "report", date(20), nights=1, all_pairs=False)

    page = tmp_path / "report" / "incidents" / f"{stored.slowdown.id}.html"
    (link,) = (each["href"] for each in Page(page.read_text()).all("a") if "download" in each)
    assert (page.parent / link).read_text() == '{"traceEvents": []}'
    for name in (f"traces/{stored.slowdown.id}/../result.json", "traces/../x", "suites/none/suite.py"):
        with pytest.raises(NoPageError):
            write_download(full.store, name, tmp_path / "file")
