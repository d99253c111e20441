import pytest

from tests import toy
from torchhound.builds.commits import HistoryError
from torchhound.errors import TorchhoundError


@pytest.fixture
def repo(history, workspace):
    for _ in range(4):
        history.commit()
    return workspace.repo(str(history.path))


def test_a_merge_stands_for_its_branch(history, repo):
    history.git("checkout", "--quiet", "-b", "side", history.commits[1])
    side = history.commit({"side.txt": ""})
    history.git("checkout", "--quiet", "main")
    history.git("merge", "--quiet", "--no-ff", "--message", "Merge pull request #7 from a/side", "side")
    merge = history.git("rev-parse", "HEAD")
    last = history.commit()
    assert repo.first_parents(history.commits[3], last) == [*history.commits[3:5], merge, last]
    assert repo.first_parents(side, last) == [side, merge, last]
    assert (repo.describe(merge).pull_request, repo.describe(merge).files) == (7, ("side.txt",))


def test_a_good_end_on_a_release_branch_is_pointed_to_the_fork(history, repo):
    fork = history.commits[1]
    release = history.git("commit-tree", f"{fork}^{{tree}}", "-p", fork, "-m", "Release")
    with pytest.raises(HistoryError, match=f"not an ancestor.*They part at {fork[:12]}"):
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


def test_a_checkout_has_the_commits_submodules(history, repo, tmp_path, monkeypatch):
    for name, value in {"COUNT": "1", "KEY_0": "protocol.file.allow", "VALUE_0": "always"}.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)
    inner = toy.History(tmp_path / "inner")
    history.git("submodule", "--quiet", "add", str(inner.path), "third_party")
    commit = history.commit()
    repo.checkout(commit, tmp_path / "checkout")
    assert (tmp_path / "checkout/third_party/toy/__init__.py").exists()
    assert "third_party" in repo.changed_paths(history.commits[-2], commit)
