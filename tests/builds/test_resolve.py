import hashlib
import logging
import shutil
import ssl
import subprocess
import sys
from pathlib import Path

import pytest

from tests import servers, toy
from torchhound.base.errors import TorchhoundError
from torchhound.builds.resolve import resolve
from torchhound.builds.workspace import Workspace
from torchhound.comparisons.comparison import plan_comparison
from torchhound.demo.index_server import write_page

COMMIT = "c0ffee" + "0" * 34


def test_a_nightly_by_date_or_the_latest(index, workspace):
    index.publish("2026-12-24", commit=COMMIT)
    index.publish("2026-12-22")
    latest = resolve("nightly:latest", workspace)
    assert (latest.name, latest.version, latest.commit) == (
        "nightly:2026-12-24",
        "1.0.dev20261224+cpu",
        COMMIT,
    )
    assert resolve("nightly:2026-12-22", workspace).version == "1.0.dev20261222+cpu"


def test_a_nightly_names_its_commit_on_main(index, history, monkeypatch):
    history.publish(index, "2026-12-24", history.commit())
    monkeypatch.setenv("TORCHHOUND_REPO", str(history.path))
    build = resolve("nightly:2026-12-24", Workspace())
    assert build.commit == history.commits[-1] != build.wheel.git_version


def test_a_wheel_is_one_build_wherever_it_lies(workspace, tmp_path):
    path = toy.make_wheel(tmp_path / "my wheels", "1.0+cpu", commit=COMMIT)
    sha256 = hashlib.sha256(path.read_bytes()).hexdigest()
    with servers.serve(path.parent) as url:
        address = f"{url}/{path.name.replace('+', '%2B')}"
        for written in (
            str(path),
            f"my wheels/{path.name}",
            path.as_uri(),
            address,
            f"{address}#sha256={sha256}",
        ):
            build = resolve(written, workspace)
            assert (build.wheel.sha256, build.version, build.commit) == (sha256, "1.0+cpu", COMMIT)
        with pytest.raises(TorchhoundError, match="its hash is wrong"):
            resolve(f"{address}#sha256={'0' * 64}", workspace)
    assert resolve(str(toy.make_wheel(path.parent, "1.0+cpu")), workspace).id != build.id


def test_a_commit_is_compiled_or_laid_over_a_wheel(history, tmp_path, monkeypatch):
    wheel = toy.make_wheel(tmp_path, commit=history.commits[0])
    commit = history.commit({"toy/__init__.py": toy.source(work=3)})
    monkeypatch.setenv("TORCHHOUND_RECIPE__COMMAND", f'cp "{wheel}" "$WHEEL_DIR"')
    workspace = Workspace()
    compiled = resolve("git:repo@main@{0}", workspace)
    assert (compiled.name, compiled.overlay) == (f"git:{history.path}@{commit}", None)
    overlaid = resolve("git:repo@HEAD", workspace, base=resolve(str(wheel), workspace))
    assert overlaid.commit == commit
    assert overlaid.overlay is not None


def test_an_interpreter_is_used_as_it_is(workspace, tmp_path):
    (tmp_path / "here-1.0.dist-info").mkdir()
    (tmp_path / "here-1.0.dist-info/METADATA").write_text("Name: here\nVersion: 1.0\n")
    with workspace.environments.open(resolve(f"python:{sys.executable}", workspace)) as environment:
        assert environment.python == Path(sys.executable)
        assert environment.packages["pytest"] == pytest.__version__
        assert "here" not in environment.packages
    other = resolve("python:true", workspace)
    with pytest.raises(TorchhoundError, match="not a Python interpreter"), workspace.environments.open(other):
        pass


@pytest.mark.parametrize(
    ("written", "message"),
    [
        *(
            (written, "Unknown build")
            for written in ("", "toy", "toy>=1", "toy==1.*", "night:1", "toy==1; os_name=='x'")
        ),
        ("toy[fast]==1.0", "no extras"),
        ("nightly:yesterday", "not a date"),
        ("nightly:2026-02-30", "not a date"),
        ("missing-1.0-py3-none-any.whl", "no wheel at"),
        ("http://127.0.0.1:1/page.html", "not named like a wheel"),
        ("http://127.0.0.1:1/toy-1.0-cp27-cp27m-win32.whl", "does not fit this Python"),
        ("python:./missing", "no Python interpreter"),
        ("git:repo", "names no revision"),
    ],
)
def test_a_wrongly_written_build_is_explained(workspace, written, message):
    with pytest.raises(TorchhoundError, match=message):
        resolve(written, workspace)


def test_a_wheel_that_is_damaged_anywhere_is_refused(workspace, tmp_path):
    path = toy.make_wheel(tmp_path)
    whole = path.read_bytes()
    for damaged in (b"", whole[:-30], whole[100:], whole.replace(b"def spin", b"def spun")):
        path.write_bytes(damaged)
        with pytest.raises(TorchhoundError, match="torn or damaged"):
            resolve(str(path), workspace)
    assert not list(workspace.cache.root.rglob("*.whl"))


def releases(folder):
    """A flat folder of wheels in `cpu`, which is also an index."""
    toy.make_wheel(folder / "cpu", "1.0", requires=["helper"])
    toy.make_wheel(folder / "cpu", "2.0")
    toy.make_wheel(folder / "cpu", "7.0", name="helper")
    for package in ("toy", "helper"):
        write_page(folder, "cpu", package)
    return folder


def installed(written):
    workspace = Workspace()
    with workspace.environments.open(resolve(written, workspace)) as environment:
        return environment.packages


def test_a_release_comes_from_pips_index_and_then_from_the_cache(pip, tmp_path):
    with servers.serve(releases(tmp_path / "releases")) as url:
        pip(index_url=f"{url}/cpu")
        assert installed("toy==1.0") == {"helper": "7.0", "toy": "1.0"}
        with pytest.raises(TorchhoundError, match=r"Cannot find the build toy==3\.0"):
            installed("toy==3.0")
    assert installed("toy==1.0") == {"helper": "7.0", "toy": "1.0"}


def test_an_unreachable_index_is_not_taken_for_a_missing_release(pip):
    pip(index_url="http://127.0.0.1:1", retries=1)
    with pytest.raises(TorchhoundError, match="Connection refused"):
        installed("toy==1.0")


def test_find_links_and_no_index_are_followed(pip, tmp_path, monkeypatch):
    releases(tmp_path / "releases")
    monkeypatch.setenv("HOME", str(tmp_path))
    pip(index_url="http://127.0.0.1:1", no_index="yes", find_links=f"{tmp_path}/missing ~/releases/cpu")
    assert installed("toy==1.0") == {"helper": "7.0", "toy": "1.0"}


def test_the_install_section_of_pips_file_is_followed(pip, tmp_path):
    folder = releases(tmp_path / "releases") / "cpu"
    file = tmp_path / "pip.conf"
    file.write_text(f"[global]\nno-index = true\n[install]\nfind-links = {folder}\n")
    pip(config_file=file)
    assert installed("toy==1.0") == {"helper": "7.0", "toy": "1.0"}


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl makes the certificate")
def test_pips_certificate_is_trusted_by_every_client(pip, tmp_path, monkeypatch):
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1"
    authority = "-subj /CN=authority -keyout ca.key -out ca.pem -addext keyUsage=keyCertSign"
    server = (
        "-subj /CN=server -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key "
        "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    )
    for options in (authority, server):
        subprocess.run(f"{request} {options}".split(), check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("cert.pem", "key.pem")
    with servers.serve(releases(tmp_path / "releases"), tls=tls) as url:
        pip(index_url=f"{url}/cpu")
        with pytest.raises(TorchhoundError, match="CERTIFICATE_VERIFY_FAILED"):
            installed(f"{url}/cpu/toy-2.0-py3-none-any.whl")
        pip(index_url=f"{url}/cpu", cert=tmp_path / "ca.pem")
        assert installed(f"{url}/cpu/toy-2.0-py3-none-any.whl") == {"toy": "2.0"}
        assert installed("toy==1.0") == {"helper": "7.0", "toy": "1.0"}


def test_no_password_is_shown_or_stored(pip, index, suite, monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    releases(index.root)
    index.publish("2026-12-24", requires=["helper"])
    index.publish("2026-12-25", requires=["absent"])
    with servers.serve(index.root, login="me:hunter2") as url:
        pip(index_url=f"{url}/cpu")
        monkeypatch.setenv("TORCHHOUND_INDEX_URL", url)
        workspace, wheel = Workspace(), f"{url}/cpu/toy-2.0-py3-none-any.whl"
        assert installed("nightly:2026-12-24")["helper"] == "7.0"
        plan_comparison(workspace, "run", "toy==1.0", f"{wheel}?token=hunter2", suite=str(suite))
        beside = [f"other @ git+{url}/repo@main"]
        with pytest.raises(TorchhoundError, match="would be stored with its password") as refusal:
            plan_comparison(workspace, "run", wheel, wheel, suite=str(suite), requirements=beside)
        messages = [str(refusal.value)]
        bad = (
            "nightly:2026-12-25",
            "nightly:2020-01-01",
            "toy==9",
            wheel.replace("2.0-", "9-"),
            f"toy @ {wheel}",
        )
        for written in (*bad, f"git:{url}/repo", f"git:{url}/repo@main", f"x{wheel}"):
            with pytest.raises(TorchhoundError) as error:
                installed(written)
            messages.append(str(error.value))
    assert "hunter2" not in "\n".join((*messages, caplog.text))
    files = [path for path in workspace.settings.root.rglob("*") if path.is_file() and not path.is_symlink()]
    assert [path for path in files if b"hunter2" in path.read_bytes()] == []
