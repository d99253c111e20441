"""The pages of comparisons and bisections, and their lists."""

import datetime as dt
import json
import shutil
from dataclasses import replace

import pytest

from tests import in_process, toy
from tests.pages.reader import HOSTILE
from tests.pages.test_pages import SLOWER, visit
from torchhound.base.ids import digest
from torchhound.bisection.activity import progress_prefix
from torchhound.comparisons import stored as storing
from torchhound.comparisons.comparison import Comparison
from torchhound.comparisons.stored import ComparisonSummary, note_run_failed, note_run_started, save_run
from torchhound.measure.machine import this_machine
from torchhound.pages import paths
from torchhound.pages.paths import NoPageError
from torchhound.records.build import Build
from torchhound.records.jobs import ON_DEMAND, Job, Selection
from torchhound.store.folder import FolderStore
from torchhound.store.samples import Conditions

cli = in_process.cli

START = dt.datetime(2026, 1, 1, 9, 30, tzinfo=dt.UTC)


def started(run, days=0, **more):
    time = START + dt.timedelta(days=days)
    return ComparisonSummary(run=run, time=time, control="old", treatment=f"new{days}", device="cpu", **more)


def listed(page, folder):
    return [
        each.rpartition("/")[2] for each in page.addresses if f"{folder}/" in each and "/page/" not in each
    ]


def as_the_first_release_left_it(store):
    for folder in ("catalog", "comparisons", "verdicts/target=on-demand"):
        shutil.rmtree(store.root / folder, ignore_errors=True)


def test_ab_has_a_page_that_leads_to_its_raw_pairs(workspace, cli, suite, tmp_path):
    good, slow = (toy.make_wheel(tmp_path / str(work), code=toy.source(work=work)) for work in (1, 4))
    done = json.loads(cli("ab", good, slow, "--suite", suite, "-k", "work", "--format", "json").stdout)
    name, signal = done["experiment"], done["rows"][0]

    def check_pages():
        assert listed(visit(workspace, paths.COMPARISONS), "comparisons") == [name]
        page = visit(workspace, paths.comparison_path(name))
        for part in (done["headline"], f"{signal['ratio']:.2f}× slower", done["reproduce"]):
            assert part in page.text
        assert paths.slug("work") in listed(page, name)
        assert f"Pair {signal['pairs']}: " in visit(workspace, paths.comparison_path(name, "work")).text

    check_pages()
    as_the_first_release_left_it(workspace.store)
    check_pages()
    assert "torchhound rebuild" in visit(workspace, paths.COMPARISONS).text
    assert cli("report", "site").returncode == 0
    assert len(list(tmp_path.glob(f"site/comparisons/{name}/*"))) == 1

    for _ in range(2):
        assert cli("rebuild").returncode == 0
        assert "1 regressed" in visit(workspace, paths.COMPARISONS).text
        check_pages()
        workspace.store.replace(storing.results_key(name), b"torn")
        assert "results.parquet in the store" in visit(workspace, paths.comparison_path(name)).text


def test_a_run_of_the_dag_has_a_page_from_its_start_and_untrusted_results_stay_text(workspace, monkeypatch):
    store, path = workspace.store, paths.comparison_path(digest("manual"))
    with pytest.raises(NoPageError, match="when its task plan starts"):
        visit(workspace, path)
    note_run_started(store, started("manual", pull_request=7))
    assert "Not finished yet" in visit(workspace, path).text
    note_run_failed(store, "manual")
    assert "The run failed" in visit(workspace, path).text

    note_run_started(store, started("manual", days=1, pull_request=7))
    builds = {"control": Build(name=HOSTILE), "treatment": Build(name="forged")}
    job = Job(
        run="../x",
        role="compare",
        target=ON_DEMAND,
        date=START.date(),
        selection=Selection(suite="s"),
        **builds,
    )
    conditions = Conditions(machine=this_machine("cpu"), control={}, treatment={})
    comparison = Comparison(job, [replace(SLOWER, case=HOSTILE)], conditions, warnings=(HOSTILE,))
    save_run(store, "manual", comparison, is_isolated=True, commit="a" * 40)
    note_run_failed(store, "manual")

    page = visit(workspace, path)
    for part in (
        "1 signal: 1 regressed",
        f"commit {'a' * 12} against old",
        "#7",
        "2026-01-01 09:30",
        "untrusted",
        HOSTILE,
    ):
        assert part in page.text
    assert ("torchhound ab" in page.text, len(page.all("script")), listed(page, "comparisons")) == (
        False,
        1,
        [],
    )
    assert len(store.keys("")) == 3
    with pytest.raises(NoPageError, match="separate store"):
        visit(workspace, paths.comparison_path(digest("manual"), HOSTILE))

    monkeypatch.setattr(storing, "_MOST_UNTRUSTED_BYTES", 100)
    save_run(store, "manual", comparison, is_isolated=True, commit=None)
    assert "Too large to show" in visit(workspace, path).text


def test_the_list_is_newest_first_and_reads_only_its_page(workspace, monkeypatch):
    for day in range(100):
        note_run_started(workspace.store, started(f"run {day}", days=3 * day))
    keys, read, list_keys = [], FolderStore.read, FolderStore.keys
    monkeypatch.setattr(FolderStore, "read", lambda self, key: keys.append(key) or read(self, key))
    monkeypatch.setattr(FolderStore, "keys", lambda *given: keys.extend(found := list_keys(*given)) or found)

    pages = [visit(workspace, paths.COMPARISONS)]
    assert sum(key.startswith("comparisons/") for key in keys) == 30
    assert not any("2026-01" in key for key in keys)
    pages += [visit(workspace, paths.list_path(paths.COMPARISONS, number)) for number in (2, 3, 4)]
    names = [name for page in pages for name in listed(page, "comparisons")]
    assert names == [digest(f"run {day}") for day in reversed(range(100))]
    assert ["Older" in page.text for page in pages] == [True, True, True, False]


def test_a_bisection_of_a_command_has_a_page(workspace, cli, history):
    good = history.commit({"value": "1"})
    culprit, bad = history.commit({"value": "5"}, subject=HOSTILE), history.commit()
    ends = "--repo", history.path, "--good", good, "--bad", bad
    done = cli("bisect", *ends, "--command", "cat value")
    assert done.returncode == 1, done.stdout

    for _ in range(2):
        listing = visit(workspace, paths.BISECTIONS)
        (name,) = listed(listing, "bisections")
        assert f"cat value {good[:12]} to {bad[:12]} {culprit[:12]} {HOSTILE}" in listing.text
        page = visit(workspace, paths.bisection_path(name))
        for part in ("Found 1 culprit", culprit, "command cat value", "2 commits, with"):
            assert part in page.text
        as_the_first_release_left_it(workspace.store)

    for path in workspace.store.root.glob("bisections/**/result.json"):
        path.unlink()
    assert "command again to resume it" in visit(workspace, paths.bisection_path(name)).text


def test_an_incident_and_its_bisection_link_to_each_other(full, stored):
    name = stored.slowdown.id
    assert set(listed(visit(full, paths.BISECTIONS), "bisections")) >= {name, stored.crash.id}
    assert name in listed(visit(full, paths.incident_path(name)), "bisections")
    page = visit(full, paths.bisection_path(name))
    assert name in listed(page, "incidents")
    assert stored.culprit in page.text

    as_the_first_release_left_it(full.store)
    shutil.rmtree(full.store.root / progress_prefix(f"{stored.crash.id}/"), ignore_errors=True)
    assert f"stuck since {stored.crash.night}" in visit(full, paths.INCIDENTS).text
    assert f"Stuck since {stored.crash.night}" in visit(full, paths.BISECTIONS).text


@pytest.mark.parametrize(
    "rest", ["0123456789abcdef", "..", "_scheduled", "page/0", "page/2", "page/²", "a/b/c"]
)
@pytest.mark.parametrize("first", [paths.COMPARISONS, paths.BISECTIONS])
def test_an_address_that_names_nothing(workspace, first, rest):
    assert " yet. " in visit(workspace, first).text
    with pytest.raises(NoPageError):
        visit(workspace, f"{first}/{rest}")
