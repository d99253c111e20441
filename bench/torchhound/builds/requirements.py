"""Requirements that are installed beside a build. Some name local files, which change under one name."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

from torchhound.errors import TorchhoundError
from torchhound.programs import without_passwords

_FILE_URL = re.compile(r"file://(?:localhost)?(/[^\s#;\[]*)")
_PATH = re.compile(r"(?P<name>[\w.-]+(?:\[.*\])?\s*@\s*)?(?P<path>[^:\[]+)(?P<extras>\[.*\])?")
_ARCHIVES = (".whl", ".tar.gz", ".zip")
# What building or running a project leaves in its folder.
_BYPRODUCTS = re.compile(r"\..*|__pycache__|build|dist|.*\.egg-info")


def portable(requirement: str) -> str:
    """The requirement as it may be stored: it means the same in any folder, and holds no secret."""
    if re.search(r"https?://[^/\s]*@", requirement):
        raise TorchhoundError(
            f"The requirement {without_passwords(requirement)} would be stored with its password. "
            "Put that in ~/.netrc, or the index in pip's settings."
        )
    if written := _written_path(requirement):
        path = Path(written["path"]).expanduser().resolve()
        return f"{written['name'] or ''}{path}{written['extras'] or ''}"
    return requirement


def fingerprint(requirement: str) -> list[tuple[str, int, int]]:
    """The name, size and time of each local file that the requirement installs from."""
    if url := _FILE_URL.search(requirement):
        root = Path(unquote(url[1]))
    elif written := _written_path(requirement):
        root = Path(written["path"]).absolute()
    else:
        return []
    paths = [root]
    for parent, folders, names in os.walk(root):
        folders[:] = [name for name in folders if not _BYPRODUCTS.fullmatch(name)]
        paths += [Path(parent, name) for name in names]
    files = ((str(path), path.stat()) for path in paths if path.is_file())
    return sorted((name, status.st_size, status.st_mtime_ns) for name, status in files)


def _written_path(requirement: str) -> re.Match[str] | None:
    """A bare name is a package's, even beside a folder of that name."""
    written = _PATH.fullmatch(requirement.strip())
    path = written["path"] if written else ""
    return written if "/" in path or path.startswith((".", "~")) or path.endswith(_ARCHIVES) else None
