"""Imported history on the pages, and the summary that they read it from."""

import datetime as dt
import json
import shutil

import pytest

from tests import in_process
from tests.formats.made_up_files import metrics
from tests.pages.reader import HOSTILE, Page
from tests.pages.test_pages import visit
from tests.store.made_up import write_verdicts
from torchhound.formats import imported_summary
from torchhound.judge.rows import Row
from torchhound.judge.verdicts import Verdict
from torchhound.pages import paths
from torchhound.pages.imported import may_be_same_machine
from torchhound.pages.paths import NoPageError
from torchhound.store.folder import FolderStore

cli = in_process.cli

SOURCE = "torchbench torch-nightly"


def files(days, **environ):
    """From January 11, resnet takes twice as long. bert fails on January 3."""
    return [
        metrics(
            f"{environ.get('device', '')}metrics-202601{day:02}120000.json",
            {
                "resnet_latency": (10 if day < 11 else 20) + day / 1000,
                "resnet_cmem": 2,
                "bert_latency": "OOM" if day == 3 else 5,
                f"{HOSTILE}_latency": 1,
            },
            pytorch_git_version=f"{day:02}" * 20,
            **environ,
        )
        for day in days
    ]


def texts(workspace):
    cases = (paths.imported_path(SOURCE, case) for case in ("resnet", "bert", HOSTILE))
    return [visit(workspace, path).text for path in (paths.OVERVIEW, paths.SEARCH, *cases)]


def test_the_pages_show_imported_history_and_the_change_that_changes_finds(workspace, cli):
    assert cli("import", *files(range(1, 21))).returncode == 0
    (change,) = json.loads(cli("changes", "--format", "json").stdout)["changes"]

    overview, search, resnet, bert, hostile = texts(workspace)

    assert "No night has run yet" not in overview
    assert "4 series from 20 runs" in overview
    for text in (overview, search, resnet):
        assert f"{change['ratio']:.2f}× slower" in text
        assert change["index"][:10] in text
    assert f"{'10' * 6} {'11' * 6}" in resnet
    assert "2026-01-03 12:00 030303030303 failing OOM" in bert
    assert HOSTILE in hostile
    assert search.index("resnet") < search.index("bert")
    assert "bert" not in visit(workspace, paths.SEARCH, search="NIGHTLY resn").text
    for path in ("imported/other/resnet", f"imported/other/{paths.slug('resnet')}"):
        with pytest.raises(NoPageError):
            visit(workspace, path)

    assert cli("report", "site").returncode == 0
    pages = [Page(path.read_text()) for path in workspace.store.root.parents[1].glob("site/imported/*/*")]
    assert sorted(page.text for page in pages) == sorted([resnet, bert, hostile])


def test_a_summary_that_grew_in_steps_is_the_same_as_a_new_one_or_none(workspace, cli, monkeypatch):
    monkeypatch.setattr(imported_summary, "POINTS_PER_PART", 20)
    undated = metrics("undated.json", {"resnet_latency": 99})
    for arguments in (files(range(9, 17)), files([3]), files([17]), files(range(1, 21))):
        assert cli("import", *arguments).returncode == 0
    for date in ("2026-03-01", "2026-02-01"):
        assert cli("import", undated, "--date", date).returncode == 0
    assert len(workspace.store.keys("summaries/imported/points-")) == 8
    grown = texts(workspace)
    assert ("2026-02-01" in grown[2], "2026-03-01" in grown[2]) == (True, False)

    shutil.rmtree(workspace.store.root / "summaries")
    notice = imported_summary._ABSENT.replace("`", "")
    assert all(notice in text for text in texts(workspace))
    assert [text.replace(notice, "").split() for text in texts(workspace)] == [text.split() for text in grown]
    assert cli("rebuild").returncode == 0
    for part in workspace.store.root.glob("summaries/imported/points-*"):
        part.write_bytes(b"torn")
    assert all(
        part in visit(workspace, paths.imported_path(SOURCE, "resnet")).text
        for part in ("21 runs", "damaged")
    )
    assert cli("rebuild").returncode == 0
    assert texts(workspace) == grown


def test_neither_a_page_nor_an_import_reads_the_earlier_runs(workspace, cli, monkeypatch):
    cli("import", *files(range(1, 5)))
    keys, read = [], FolderStore.read
    monkeypatch.setattr(FolderStore, "read", lambda self, key: keys.append(key) or read(self, key))
    cli("import", *files([5]))
    assert "5 runs" in texts(workspace)[2]
    assert sum(key.startswith("imported/") for key in keys) == 1


def test_pages_and_reports_notice_an_import_that_was_killed(workspace, cli, monkeypatch, tmp_path):
    cli("import", *files([1]))
    with monkeypatch.context() as patch:
        patch.setattr(imported_summary, "update_summary", lambda _: None)
        cli("import", *files([2]))
    assert cli("report", "site").returncode == 0
    report = (tmp_path / "site" / "index.html").read_text()
    assert ("from 2 runs" in report, "was killed" in report) == (True, False)
    assert all("An import is still running, or was killed" in text for text in texts(workspace))

    cli("import", *files([2]))
    overview = texts(workspace)[0]
    assert ("from 2 runs" in overview, "was killed" in overview) == (True, False)
    imported_summary.mark_outdated(workspace.store)  # this one is killed before it stores a run
    cli("import", *files([2]))
    assert texts(workspace)[0] == overview


def test_a_nights_chart_has_the_imported_runs_of_the_same_machine(workspace, cli):
    cli("import", *files(range(1, 4), device="NVIDIA A100"), *files([4], device="NVIDIA T4"))
    night = dt.date(2026, 6, 1)
    verdict = Verdict("resnet", "latency", "unchanged", 0.02, 0.02, "s", 1.0, 0.99, 1.01, 6)
    write_verdicts(
        workspace.store, "gpu", night, "run", [Row(night, night, "night", verdict, "Xeon + NVIDIA A100")]
    )

    page = visit(workspace, paths.series_path("gpu", "resnet"))

    assert [dot["class"] for dot in page.all("circle")] == ["dim"] * 3 + ["accent"]
    assert "2026-01-02 12:00, 020202020202: 10 ms" in page.text
    assert sum("imported/" in address for address in page.addresses) == 2
    assert len(visit(workspace, paths.series_path("gpu", "resnet"), days=30).all("circle")) == 1


@pytest.mark.parametrize(
    ("device", "on_cpu", "on_gpu"),
    [
        ("", True, True),
        ("cpu", True, False),
        ("cuda", False, True),
        ("H100, AMD EPYC 7R32, 8 GPUs", False, True),
    ],
)
def test_which_devices_may_be_a_nights_machine(device, on_cpu, on_gpu):
    assert may_be_same_machine(device, "Intel Xeon") == on_cpu
    assert may_be_same_machine(device, "Intel Xeon + NVIDIA H100") == on_gpu
