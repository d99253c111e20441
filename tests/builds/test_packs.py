import random
import subprocess

import pytest

from torchhound.builds.commits import HistoryError
from torchhound.builds.packs import PackedRepo, write_pack

URL = "https://example.invalid/project"


def packed(workspace, history, ends, others=()):
    pack = history.path.parent / "history.pack"
    write_pack(workspace.repo(str(history.path)), ends, others, pack)
    return PackedRepo(URL, pack, workspace.cache)


def grow(history, rng, size):
    """Add commits on several branches that merge into each other. Returns those of main."""
    tips, main, stream = [0], [], []
    for mark in range(1, size + 1):
        branch = rng.choice([0, rng.randrange(len(tips))])
        parents = dict.fromkeys([tips[branch], *rng.sample(tips, rng.random() < 0.3)])
        names = [f":{parent}" if parent else history.commits[0] for parent in parents]
        stream += [f"commit refs/heads/c{mark}", f"mark :{mark}", f"committer t <t@t> {mark + 2**31} +0000"]
        stream += ["data 0", f"from {names[0]}", *(f"merge {name}" for name in names[1:])]
        stream += [f"M 644 inline file{branch}", f"data {len(str(mark))}", str(mark), ""]
        tips[branch] = mark
        main += [f"c{mark}"] * (branch == 0)
        if rng.random() < 0.2:
            tips = [tips[0], *tips[1:][-3:], rng.choice(tips)]
    subprocess.run(["git", "-C", history.path, "fast-import", "--quiet"], input="\n".join(stream), text=True)
    return history.git("rev-parse", *main).split()


@pytest.mark.parametrize("seed", range(4))
def test_a_pack_answers_as_the_whole_repository_does(history, workspace, seed):
    main = grow(history, random.Random(seed), 80)
    good, bad = main[-12], main[-1]
    whole, part = workspace.repo(str(history.path)), packed(workspace, history, [good, bad])

    assert part.first_parents(good, bad) == whole.first_parents(good, bad)
    assert part.describe(good) == whole.describe(good)
    merges = whole.git("rev-list", "--merges", "--parents", f"{good}..{bad}").splitlines()
    assert merges
    for _, first, second in map(str.split, merges):
        question = ("rev-list", "--parents", "--boundary", second, "--not", first)
        brought_in = [line for line in whole.git(*question).splitlines() if not line.startswith("-")]
        assert [line for line in part.git(*question).splitlines() if not line.startswith("-")] == brought_in
        fork = whole.merge_base(first, second)
        assert part.merge_base(first, second) == fork
        assert part.changed_paths(fork, second) == whole.changed_paths(fork, second)
    part.git("fsck", "--no-dangling", bad)


def test_a_merge_does_not_seem_to_bring_in_an_old_fork_point(history, workspace):
    def commit(subject, *parents):
        flags = [word for parent in parents for word in ("-p", parent)]
        return history.git("commit-tree", "HEAD^{tree}", *flags, "-m", subject)

    old_fork, _, _, fork = (history.commit() for _ in range(4))
    old_branch, branch = commit("Old work", old_fork), commit("Work", fork)
    good = commit("Merge the old work", fork, old_branch)
    bad = commit("Merge the work", good, commit("Merge main into the work", branch, good))
    repo = packed(workspace, history, [good, bad])
    assert set(repo.git("rev-list", good, "--not", branch).split()) == {good, old_branch}


def test_a_pack_holds_only_the_range_and_can_be_checked_out(history, workspace, tmp_path):
    commits = [history.commit() for _ in range(8)]
    repo = packed(workspace, history, [commits[5], commits[3]], [commits[7]])

    listed = repo.git("cat-file", "--batch-all-objects", "--batch-check").splitlines()
    assert {line[:40] for line in listed if " commit " in line} == {*commits[2:6], commits[7]}
    assert repo.location == URL
    repo.checkout(commits[4], tmp_path / "checkout")
    assert (tmp_path / "checkout/toy/notes.py").read_bytes() == repo.read(commits[4], "toy/notes.py")

    folder = repo.path
    del repo
    assert not folder.exists()


def test_what_the_repository_lacks_is_refused_in_the_same_words(history, workspace):
    fork, _, bad = (history.commit() for _ in range(3))
    release = history.git("commit-tree", f"{fork}^{{tree}}", "-p", fork, "-m", "Release")
    stranger = history.git("commit-tree", f"{fork}^{{tree}}", "-m", "Unrelated")
    repo = packed(workspace, history, [release, stranger, bad])

    with pytest.raises(HistoryError, match=f"They diverge at {fork[:12]}"):
        repo.first_parents(release, bad)
    with pytest.raises(HistoryError, match="not an ancestor"):
        repo.first_parents(stranger, bad)
    with pytest.raises(HistoryError, match=r"has no commit 1+\.$"):
        packed(workspace, history, []).resolve("1" * 40)
