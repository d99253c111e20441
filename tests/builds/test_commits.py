import datetime as dt
import os
import subprocess

import pytest

from torchhound.base.errors import TorchhoundError
from torchhound.builds.commits import HistoryError


@pytest.fixture
def repo(history, workspace):
    for _ in range(4):
        history.commit()
    return workspace.repo(str(history.path))


def test_first_parents_list_a_merge_and_not_its_branch(history, repo):
    history.git("checkout", "--quiet", "-b", "side", history.commits[1])
    side = history.commit({"side.txt": ""})
    history.git("checkout", "--quiet", "main")
    history.git("merge", "--quiet", "--no-ff", "--message", "Merge pull request #7 from a/side", "side")
    merge = history.git("rev-parse", "HEAD")
    last = history.commit()
    assert repo.first_parents(history.commits[3], last) == [*history.commits[3:5], merge, last]
    assert repo.first_parents(side, last) == [side, merge, last]
    assert (repo.describe(merge).pull_request, repo.describe(merge).files) == (7, ("side.txt",))


def test_a_good_commit_on_a_release_branch_gets_the_fork_point_suggested(history, repo):
    fork = history.commits[1]
    release = history.git("commit-tree", f"{fork}^{{tree}}", "-p", fork, "-m", "Release")
    with pytest.raises(HistoryError, match=f"not an ancestor.*They diverge at {fork[:12]}"):
        repo.first_parents(release, history.commits[-1])


def test_reverts_are_read_from_their_trailers(history, repo):
    revert = history.commit(subject=f"Undo it\n\nThis reverts commit {history.commits[2][:10]}.")
    history.commit(subject=f"Undo an older one\n\nThis reverts commit {history.commits[0]}.")
    assert repo.reverts(history.commits) == {history.commits[2]: revert}


def test_a_nightlys_commit_leads_to_main(history, repo):
    main = history.commits[2]
    cut = history.git("commit-tree", f"{main}^{{tree}}", "-m", f"2026-01-01 nightly release ({main})")
    assert repo.main_commit(cut) == repo.main_commit(main) == main


@pytest.mark.parametrize("revision", ["nowhere", "--all", "0" * 40])
def test_an_unknown_revision(repo, revision):
    with pytest.raises(HistoryError, match="has no commit"):
        repo.resolve(revision)


def test_a_folder_that_is_no_repository(workspace, tmp_path):
    with pytest.raises(TorchhoundError, match="not a git repository"):
        workspace.repo(str(tmp_path / "missing"))


def test_a_remote_is_fetched_for_what_it_lacks(history, workspace):
    repo = workspace.repo(history.path.as_uri())
    newer = history.commit()
    assert repo.resolve(newer) == repo.resolve("HEAD") == newer


def test_a_deleted_branch_or_tag_does_not_block_one_below_its_name(history, workspace):
    history.git("branch", "a")
    history.git("tag", "b")
    repo = workspace.repo(history.path.as_uri())
    history.git("branch", "--move", "a", "a/new")
    history.git("tag", "--delete", "b")
    history.git("tag", "b/new")
    assert repo.resolve("a/new") == repo.resolve("b/new") == history.commits[0]
    with pytest.raises(HistoryError):
        repo.resolve("a")


def test_a_killed_fetch_does_not_block_the_next(history, workspace):
    repo = workspace.repo(history.path.as_uri())
    (lock := repo.path / "refs/heads/main.lock").touch()
    os.utime(lock, (0, 0))
    assert history.commit() == repo.resolve("main")


def tomorrow():
    return dt.datetime.now(dt.UTC) + dt.timedelta(days=1)


@pytest.mark.parametrize(
    "change",
    [("branch", "--move", "trunk"), ("switch", "--create", "trunk"), ("reset", "--hard", "HEAD~")],
    ids=["renamed", "another default branch", "pushed over"],
)
def test_a_cached_clone_follows_the_default_branch(history, workspace, change):
    history.commit()
    assert workspace.repo(history.path.as_uri()).last_before(tomorrow()) == history.commits[-1]
    history.git(*change)
    newest = history.commit({"new.txt": ""})
    repo = workspace.repo(history.path.as_uri())
    assert (repo.resolve("HEAD~"), repo.last_before(tomorrow())) == (
        history.git("rev-parse", "HEAD~"),
        newest,
    )


@pytest.mark.parametrize("detach", [False, True])
def test_a_users_clone_is_read_as_far_as_it_was_fetched(history, workspace, tmp_path, caplog, detach):
    subprocess.run(["git", "clone", "--quiet", history.path, tmp_path / "clone"], check=True)
    repo = workspace.repo(str(tmp_path / "clone"))
    if detach:
        repo.git("checkout", "--quiet", "--detach")
    newest = history.commit()
    assert repo.last_before(tomorrow()) == history.commits[0]
    assert "Run `git fetch`" in caplog.text
    repo.git("fetch", "--quiet")
    assert repo.last_before(tomorrow()) == newest
