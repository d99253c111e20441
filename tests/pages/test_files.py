from urllib.parse import urldefrag

import pytest

from tests import in_process
from tests.nights.simulated import date
from tests.pages.conftest import LAST
from tests.pages.reader import Page
from torchhound.base.errors import TorchhoundError
from torchhound.pages.site import Site

cli = in_process.cli


def test_the_report_is_a_folder_in_which_no_link_is_dead(full, stored, cli, tmp_path):
    done = cli("report", "--nights", 3)

    assert done.returncode == 0, done.stderr
    folder = tmp_path / "torchhound-report"
    pages = {path: Page(path.read_text()) for path in folder.rglob("*.html")}
    assert f"Wrote {len(pages)} pages" in done.stdout
    reached = {
        (path.parent / (urldefrag(address).url or path.name)).resolve()
        for path, page in pages.items()
        for address in page.addresses
    }
    assert reached == {path for path in folder.rglob("*") if path.is_file()}
    assert stored.culprit in pages[folder / "incidents" / f"{stored.slowdown.id}.html"].text
    nights = sorted(path.stem for path in folder.glob("nights/cpu/*.html"))
    assert nights == [str(date(night)) for night in range(LAST - 1, LAST + 2)]
    assert not any(form.get("method") for page in pages.values() for form in page.all("form"))


def test_a_folder_with_other_files_is_left_alone(cli, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "index.html").write_text("mine")
    done = cli("report", "site")
    assert (done.returncode, (tmp_path / "site" / "index.html").read_text()) == (2, "mine")
    assert "holds other files" in done.stderr


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_new_report_removes_old_pages_and_keeps_the_users_files(cli, tmp_path):
    folder = tmp_path / "site"
    assert cli("report", folder).returncode == 0
    fresh, page = contents(folder), (folder / "index.html").read_bytes()
    stale = ("incidents/0123456789abcdef.html", "nights/gone/2026-01-01.html", ".torchhound-draft/index.html")
    own = {"CNAME": b"x", "incidents/my copy.html": page, "incidents/fedcba9876543210.html": b"<p>Notes"}
    stale += ("downloads/traces/0123456789abcdef/0123456789abcdef-control.json",)
    own["downloads/traces/0123456789abcdef/mine.json"] = b"{}"
    for name, content in (dict.fromkeys(stale, page) | own).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)

    assert cli("report", folder).returncode == 0
    assert contents(folder) == fresh | own
    assert not (folder / "nights").exists()

    (folder / "series.html").write_text("mine")
    done = cli("report", folder)
    assert (done.returncode, (folder / "series.html").read_text()) == (2, "mine")
    assert "series.html is not part of a report" in done.stderr


def test_a_report_that_fails_changes_nothing(cli, tmp_path, monkeypatch):
    def page(self, path):
        if path:
            raise TorchhoundError("The store is down.")
        return "A new overview"

    assert cli("report", "site").returncode == 0
    before = contents(tmp_path / "site")
    monkeypatch.setattr(Site, "page", page)
    assert [cli("report", name).returncode for name in ("site", "new")] == [2, 2]
    assert contents(tmp_path / "site") == before
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("command", ["report", "incidents", "incidents show 3", "changes", "export", "score"])
def test_a_mistyped_store_is_an_error(cli, tmp_path, command):
    (tmp_path / "project" / "src").mkdir(parents=True)
    for location in ("mistyped", "project"):
        done = cli(*command.split(), "--store", location)
        assert (done.returncode, done.stdout) == (2, "")
        assert f"There is no store at {tmp_path / location}" in done.stderr
    assert {path.name for path in tmp_path.iterdir()} == {"project"}
