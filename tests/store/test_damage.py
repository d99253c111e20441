"""With one stored object cut or removed, each reading command names it and goes on, or is unaffected."""

import datetime as dt
import json
import re
import shutil
from pathlib import Path

import pytest
import typer

from tests import in_process
from tests.conftest import isolate
from tests.nights.simulated import Nights, date
from tests.store.released import CASES
from torchhound.builds.workspace import Workspace
from torchhound.cli import main
from torchhound.doctor.repair import repair_store
from torchhound.incidents.model import Incident, Retirement
from torchhound.incidents.records import read_incidents, record_ending, record_reported, record_signals
from torchhound.nights.controls import record_anchor
from torchhound.nights.problems import record_problem
from torchhound.nights.runs import NightRun
from torchhound.notify.github.drafts import draft_issue
from torchhound.notify.pending import pending
from torchhound.pages import charts, paths
from torchhound.pages.overview import digest_text
from torchhound.pages.paths import NoPageError
from torchhound.pages.site import Site
from torchhound.report.night import read_report
from torchhound.settings.loading import load_settings
from torchhound.store.folder import FolderStore
from torchhound.store.objects import collect_damage
from torchhound.store.pack import write_pack

cli = in_process.cli

SLOWDOWN, FAILURE = "f35e4faa5a1cd404", "fc79276d78c425a0"
LAST_RUN, ANCHOR_JOB, NIGHT_JOB = "8b8cb83647eb85ef", "ed052c5b1f0719f8", "2e88b9ac09011aea"
TODAY = date(7)
PARSER = typer.main.get_command(main.app)

# One object of each kind, and whether `rebuild` restores all that readers took from it.
OBJECTS = {
    f"verdicts/*/*/{LAST_RUN}.parquet": True,
    f"nights/*/*/{LAST_RUN}.json": True,
    f"samples/*/*/{ANCHOR_JOB}-22f*": True,
    f"experiments/{ANCHOR_JOB}/results.parquet": True,
    f"experiments/{ANCHOR_JOB}/job.json": True,
    f"experiments/{ANCHOR_JOB}/completion.json": False,
    "summaries/months/*/*/2.parquet": True,
    "summaries/records.parquet": True,
    "summaries/undecided/*": True,
    f"incidents/*/{SLOWDOWN}/signals-*": True,
    f"incidents/*/{SLOWDOWN}/acceptance.json": True,
    f"incidents/*/{SLOWDOWN}/announcement.json": True,
    f"incidents/*/{SLOWDOWN}/reported.json": True,
    f"incidents/*/{FAILURE}/recovery.json": True,
    "incidents/*/*/retirement.json": True,
    f"copies/incidents/*/{SLOWDOWN}/signals-*": True,
    "announcements/00000000.json": True,
    "mutes/*": True,
    f"bisections/{SLOWDOWN}/request.json": True,
    f"bisections/{SLOWDOWN}/result.json": True,
    f"bisections/{SLOWDOWN}/batches/000002*": False,
    f"bisections/{SLOWDOWN}/ranges/49*": False,
    "imported/*/*": False,
    "setbacks/*/*/*": False,
    # No reading command opens the rest, so one object of each is damaged at once.
    f"anchors/* dependencies/* told/{SLOWDOWN}-95* wheels/21*/* nightlies/*/*/*0308* overlays/b4* "
    f"bisections/_scheduled/{FAILURE} bisections/*/cases.json bisections/*/conclusions/49*": True,
}
# Nothing else in the store shows that one of these ever existed.
UNNOTICED_IF_DELETED = ("imported/", "setbacks/")
HELD_ONLY_THERE = {("verdicts", "score"), ("verdicts", "nights"), ("experiments", "score")}


def unpack(folder):
    shutil.unpack_archive(Path(__file__).with_name("format-1.zip"), folder)
    return FolderStore(folder)


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def remove(path):
    path.unlink()


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    """The first release's store, with every kind of object that has come since."""
    folder = tmp_path_factory.mktemp("full")
    store = unpack(folder / "store")
    slowdown, _ = read_incidents(store)
    record_reported(store, slowdown, "run")
    retired = Incident("cpu", "memory", date(-9), date(-8), slowdown.signals)
    record_signals(store, retired)
    record_ending(store, retired, Retirement(date(-7), "The case is gone."))
    record_anchor(store, "cpu", date(0))
    record_problem(store, NightRun("cpu", date(7), "late"), "outage", "The index is down.")
    store.create("dependencies/toy.json", b'{"format": 1, "requirements": [], "wheels": []}')
    write_pack(store, {"announcements/00000001.json": store.read("announcements/00000001.json")})
    with pytest.MonkeyPatch.context() as patch, collect_damage() as damage:
        isolate(patch, folder)
        repair_store(Workspace(load_settings(store.location)), dt.date.min, dt.date.max, False)
    assert not damage.errors
    return store.root


@pytest.fixture(autouse=True)
def _quickly(monkeypatch):
    """Building the command line's parser and drawing charts take longer than all the reading."""
    monkeypatch.setattr(main, "app", PARSER)
    for plot in ("ratio_plot", "pairs_plot", "search_plot", "history_plot"):
        monkeypatch.setattr(charts, plot, lambda *_: "")


def read_everything(cli):
    """By reader: whether it did its job, its result, and its warnings."""
    found = {}
    for command in (
        "incidents --format json",
        f"incidents show {SLOWDOWN}",
        "changes --format json",
        "score --format json",
        "export",
        "export --format metrics",
        "export --format regression",
        "export --format v3",
        f"export --format bisection {FAILURE}",
    ):
        done = cli(*command.split())
        assert "Internal error" not in done.stderr, command
        found[command] = done.returncode == 0, done.stdout, done.stderr
    workspace = Workspace()
    site = Site(workspace, TODAY)
    for path in (
        paths.INCIDENTS,
        paths.incident_path(SLOWDOWN),
        paths.night_path("cpu", date(6)),
        paths.pairs_path("cpu", date(6), LAST_RUN, "work"),
        paths.SEARCH,
        paths.series_path("cpu", "work"),
    ):
        try:
            page = site.page(path.removeprefix(paths.OVERVIEW))
        except NoPageError as error:
            found[path.removeprefix(paths.OVERVIEW)] = False, "", str(error)
        else:
            found[path.removeprefix(paths.OVERVIEW)] = True, page, page
    digest = digest_text(workspace, TODAY)
    return found | {"digest": (True, digest, digest)}


def without_location(readings):
    location = Workspace().store.location
    return {name: (is_done, result.replace(location, "")) for name, (is_done, result, _) in readings.items()}


@pytest.fixture
def store(full):
    shutil.copytree(full, Workspace().store.root)
    return Workspace().store


@pytest.fixture(scope="module")
def undamaged():
    """What the readers give on the whole store. The first test fills it in."""
    return {}


@pytest.mark.parametrize("harm", [cut, remove])
@pytest.mark.parametrize("patterns", OBJECTS, ids=lambda patterns: patterns.split()[0])
def test_each_reader_names_the_object_or_is_unaffected(store, cli, undamaged, patterns, harm):
    if not undamaged:
        undamaged |= without_location(read_everything(cli))
        assert all(is_done for is_done, _ in undamaged.values())
    unsent = pending(store, "cpu", TODAY)
    harmed = [path for pattern in patterns.split() for (path,) in [list(store.root.glob(pattern))]]
    for path in harmed:
        harm(path)
    key = str(harmed[0].relative_to(store.root))
    if harm is remove and "/batches/" in key:  # the end of its name is random, and went with it
        key = re.sub(r"-\w+\.json", "-*.json", key)

    readings = read_everything(cli)
    affected = [name for name, found in without_location(readings).items() if found != undamaged[name]]
    for name in affected:
        is_done, _, warnings = readings[name]
        assert warnings.count(key) == 1 or (harm is remove and key.startswith(UNNOTICED_IF_DELETED)), name
        # A reader gives up only if what it was asked to show was in that object.
        assert is_done or (key.split("/")[0], name.split()[0].split("/")[0]) in HELD_ONLY_THERE, name

    rebuilt = cli("rebuild", date(6))
    assert rebuilt.returncode == 0, rebuilt.stderr
    assert {each.name for each in pending(store, "cpu", TODAY)} == {each.name for each in unsent}
    if OBJECTS[patterns]:
        assert "Cannot repair" not in rebuilt.stdout
        if affected:
            assert f"Repaired {key}" in rebuilt.stdout or key.startswith("summaries/")
            assert without_location(read_everything(cli)) == undamaged
    elif any(key in warnings and "rebuild" in warnings for _, _, warnings in readings.values()):
        assert f"Cannot repair {key}" in rebuilt.stdout


@pytest.fixture
def released():
    """A store with no copies of its records."""
    return unpack(Workspace().store.root)


@pytest.mark.parametrize(
    ("harm", "pattern"),
    [(cut, "signals-*"), (remove, "signals-*"), (remove, "*")],
    ids=["cut", "removed", "no trace"],
)
def test_an_incident_without_a_copy_is_found_again_in_the_verdicts(released, cli, harm, pattern):
    before, unsent = read_incidents(released), pending(released, "cpu", TODAY)
    for path in released.root.glob(f"incidents/cpu/{SLOWDOWN}/{pattern}"):
        harm(path)

    listed = cli("incidents", "--format", "json")
    assert [each["id"] for each in json.loads(listed.stdout)["incidents"]] == [FAILURE]
    assert len(re.findall(f"{SLOWDOWN}/signals-.*rebuild", listed.stderr)) == 1
    assert f"{SLOWDOWN}/signals-" in digest_text(Workspace(), TODAY)

    assert f"Repaired incidents/cpu/{SLOWDOWN}/signals-" in cli("rebuild", date(2)).stdout
    assert [each.signals for each in read_incidents(released)] == [each.signals for each in before]
    assert {each.name for each in pending(released, "cpu", TODAY)} <= {each.name for each in unsent}
    assert not cli("incidents").stderr


def test_an_incident_whose_acceptance_is_lost_is_open_until_it_is_accepted_again(released, cli):
    cut(path := released.root / f"incidents/cpu/{SLOWDOWN}/acceptance.json")
    remains = path.read_bytes()
    listed = cli("incidents")
    assert ("1 open incident" in listed.stdout, "acceptance.json" in listed.stderr) == (True, True)

    assert cli("incidents", "accept", SLOWDOWN, "--reason", "Again").returncode == 0
    assert read_incidents(released)[0].closing_reason == "Again"
    assert [released.read(key) for key in released.keys("damaged/")] == [remains]


@pytest.mark.parametrize(
    ("key", "harm"),
    [
        (f"bisections/{SLOWDOWN}/result.json", cut),
        (f"bisections/{SLOWDOWN}/result.json", remove),
        (f"incidents/cpu/{FAILURE}/recovery.json", remove),
    ],
)
def test_a_record_without_a_copy_is_named_and_hides_no_incident(released, cli, key, harm):
    harm(released.root / key)
    listed = cli("incidents", "--format", "json")
    assert (len(json.loads(listed.stdout)["incidents"]), listed.stderr.count(key)) == (2, 1)
    assert key in cli("incidents", "show", key.split("/")[-2]).stderr
    assert key in digest_text(Workspace(), TODAY)


def test_a_lost_result_of_an_open_incident_is_noticed_by_the_answer_that_was_sent(released, cli):
    released.delete(f"incidents/cpu/{SLOWDOWN}/acceptance.json")
    released.delete(key := f"bisections/{SLOWDOWN}/result.json")
    assert key in cli("incidents").stderr


def test_a_night_copies_older_records_and_goes_on_despite_a_cut_result(released, index):
    cut(released.root / f"bisections/{SLOWDOWN}/result.json")
    world = Nights(Workspace(), index, CASES)
    world.run(7)
    before = world.incidents()
    assert len(read_report(released, world.conclusion).incidents) == 2
    assert "Slowdown" in draft_issue(released, before[:1], "").title

    shutil.rmtree(released.root / "incidents")
    assert world.incidents() == before


def test_judging_again_keeps_verdicts_whose_samples_are_lost(released, cli):
    (verdicts,) = released.root.glob(f"verdicts/*/*/{LAST_RUN}.parquet")
    before = verdicts.read_bytes()
    for pattern in (f"samples/*/*/{NIGHT_JOB}-22f*", f"experiments/{NIGHT_JOB}/results.parquet"):
        remove(*released.root.glob(pattern))
    assert "Cannot repair samples/" in cli("rebuild", "--all", date(6)).stdout
    assert verdicts.read_bytes() == before


def test_a_newer_format_is_an_error_and_is_never_overwritten(released, cli):
    key, newer = f"incidents/cpu/{FAILURE}/recovery.json", b'{"format": 99}'
    released.replace(key, newer)
    for command in ("incidents", "rebuild"):
        done = cli(command)
        assert (done.returncode, "store format 99" in done.stderr) == (2, True)
    assert released.read(key) == newer
