from urllib.parse import urldefrag

from tests import in_process
from tests.nights.simulated import date
from tests.pages.conftest import LAST
from tests.pages.reader import Page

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
