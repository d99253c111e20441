import subprocess

import pytest

from tests import toy
from tests.git_server import serve_git
from torchhound.base.errors import TorchhoundError
from torchhound.builds.cache import Cache
from torchhound.builds.commits import Repo
from torchhound.settings.loading import load_settings


@pytest.fixture
def server(tmp_path, history):
    with serve_git(tmp_path, "me:first-password") as server:
        yield server


@pytest.fixture
def cache(tmp_path):
    return Cache(tmp_path / "cache")


def files_with(text, folder):
    return [path for path in folder.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


@pytest.mark.parametrize(
    ("written", "login"),
    [("me:a/b#c@d?e", "me:a/b#c@d?e"), ("me:a%2Fb%20$'c", "me:a/b $'c"), ("only-a-token", "only-a-token:")],
)
def test_a_rotated_login_works_and_the_old_one_is_not_used(server, history, cache, written, login):
    Repo(f"http://me:first-password@{server.host}/repo", cache)
    server.login, head = login, history.commit()

    assert Repo(f"http://{written}@{server.host}/repo", cache).resolve("main") == head
    assert files_with("first-password", cache.root) == files_with(written, cache.root) == []
    with pytest.raises(TorchhoundError, match="Authentication failed"):
        Repo(f"http://me:first-password@{server.host}/repo", cache).resolve("main")


def test_clones_that_kept_their_password_are_cleaned(server, history, cache, tmp_path):
    toy.History(tmp_path / "other")
    for name in ("repo", "other"):
        address = f"http://me:first-password@{server.host}/{name}"
        subprocess.run(["git", "-C", Repo(address, cache).path, "remote", "set-url", "origin", address])
    assert files_with("first-password", cache.root)
    server.login, head = "me:second-password", history.commit()

    assert Repo(f"http://me:second-password@{server.host}/repo", cache).resolve("main") == head
    assert files_with("-password", cache.root) == []


def test_the_settings_login_serves_a_stored_address_and_its_submodules(server, history, cache, tmp_path):
    inner = toy.History(tmp_path / "inner").commits[0]
    history.commit({".gitmodules": '[submodule "inner"]\npath = inner\nurl = ../inner\n'})
    history.git("update-index", "--add", "--cacheinfo", f"160000,{inner},inner")
    history.git("commit", "--message", "Add a submodule")
    load_settings(values={"repo": f"http://me:first-password@{server.host}/repo"})

    repo = Repo(f"http://{server.host}/repo", cache)
    repo.checkout(repo.resolve("main"), cache.root / "checkout")

    assert (cache.root / "checkout/inner/toy/__init__.py").exists()
    assert files_with("first-password", cache.root) == []


def test_the_users_credential_helper_neither_overrides_nor_saves_a_login(
    server, cache, tmp_path, monkeypatch
):
    saved, stale = tmp_path / "saved", f"http://me:stale@{server.host}\n"
    saved.write_text(stale)
    (tmp_path / "gitconfig").write_text(f"[credential]\nhelper = store --file {saved}\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))

    Repo(f"http://me:first-password@{server.host}/repo", cache)
    assert saved.read_text() == stale

    server.login = "me:stale"
    assert Repo(f"http://me@{server.host}/repo", cache).resolve("main")
