"""Marks the operators whose native code a diff edits, by the names of the functions around its lines."""

import re
from collections.abc import Iterator

from torchhound.builds.commits import Repo
from torchhound.records.explanation import Change, Explanation

_SOURCES = tuple(f"*.{suffix}" for suffix in ("c", "cc", "cpp", "cu", "cuh", "h", "hpp"))
# git ends a hunk's header with the line that starts its function. PyTorch defines some through a macro.
_HUNK = re.compile(r"@@ -\S+ \+(\d+)\S* @@ .*?(?:\b[A-Z_]+\((\w+)|(\w+)\()")


def with_native_edits(explanation: Explanation, repo: Repo, old: str, new: str) -> Explanation:
    if not any(change.kind == "operator" for change in explanation.changes):
        return explanation
    options = ("-r", "--patch", "--unified=0", "--no-prefix", "--no-ext-diff", "--no-textconv")
    edits = list(_edits(repo.git("diff-tree", *options, old, new, "--", *_SOURCES)))

    def marked(change: Change) -> Change:
        names = [name.rpartition("::")[2].strip("_") for name in change.name.split(" > ")]
        for file, line, function in edits if change.kind == "operator" else ():
            if any(f"_{name}_" in f"_{function}_" for name in names):
                return change.model_copy(update={"edit": "edited", "edited_file": file, "edited_line": line})
        return change

    return explanation.model_copy(update={"changes": tuple(map(marked, explanation.changes))})


def _edits(patch: str) -> Iterator[tuple[str, int, str]]:
    """The file, the line and the function of each hunk."""
    file = ""
    for line in patch.split("\n"):
        if line.startswith("+++ "):
            file = line.removeprefix("+++ ").rstrip("\t")
        elif hunk := _HUNK.match(line):
            yield file, int(hunk[1]), hunk[2] or hunk[3]
