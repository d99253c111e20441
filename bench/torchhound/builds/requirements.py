"""Handles the requirements that are installed with a build, above all those that name a file or a URL."""

import hashlib
import os
import re
import zipfile
from importlib.metadata import PathDistribution
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.requirements import InvalidRequirement, Requirement

from torchhound.base.addresses import public_address
from torchhound.base.errors import TorchhoundError
from torchhound.base.ids import digest
from torchhound.base.secrets import scrub
from torchhound.builds.cache import Cache
from torchhound.builds.downloads import download, url_filename

_FILE_URL = re.compile(r"(?<!\+)file://(?:localhost)?(/[^\s#;\[]*)(?:#\S*subdirectory=([^\s&;]+))?")
_PATH = re.compile(r"(?P<name>[\w.-]+(?:\[.*\])?\s*@\s*)?(?P<path>[^:\[]+)(?P<extras>\[.*\])?")
_ADDRESS = re.compile(r"[\w+]+://\S*[^\s;]")
_ARCHIVES = (".whl", ".tar.gz", ".zip")
# What building or running a project leaves in its folder.
_BYPRODUCTS = re.compile(r"\..*|__pycache__|build|dist|.*\.egg-info")


def portable(requirement: str, cache: Cache | None = None) -> str:
    """The requirement as it may be stored: it means the same in any folder, and holds no secret.

    For a job that runs on this machine, give its `cache`: a URL with a secret is then downloaded there.
    """
    address = _ADDRESS.search(requirement)
    if address and _holds_secret(address[0]):
        if (
            cache is None
            or not address[0].startswith("http")
            or not url_filename(address[0]).endswith(_ARCHIVES)
        ):
            raise TorchhoundError(
                f"The requirement {requirement} would be stored with its password or token. "
                "Put the login in ~/.netrc, or the index in pip's settings, "
                "or download the file and name its path."
            )
        return requirement.replace(address[0], _downloaded(address[0], cache))
    if written := _written_path(requirement):
        path = Path(written["path"]).expanduser().resolve()
        return f"{written['name'] or ''}{path}{written['extras'] or ''}"
    return requirement


def declared(wheel: Path) -> list[str]:
    """The requirements in a wheel's metadata that apply here, without those of its extras."""
    with zipfile.ZipFile(wheel) as archive:
        info = next(each for each in zipfile.Path(archive).iterdir() if each.name.endswith(".dist-info"))
        return [each for each in PathDistribution(info).requires or () if _applies(each)]


def _applies(requirement: str) -> bool:
    try:
        marker = Requirement(requirement).marker
    except InvalidRequirement:  # uv is more lenient, or else says what is wrong
        return True
    return marker is None or marker.evaluate({"extra": ""})


def local_path(requirement: str) -> Path | None:
    """The wheel, archive or folder on this machine that the requirement installs from."""
    if url := _FILE_URL.search(requirement):
        path = Path(unquote(url[1]))
        return path / url[2] if url[2] and path.is_dir() else path
    written = _written_path(requirement)
    return Path(written["path"]).absolute() if written else None


def fingerprint(root: Path) -> list[tuple[str, int, int]]:
    """The name, size and time of a file, or of each file of a project."""
    paths = [root]
    for parent, folders, names in os.walk(root):
        folders[:] = [name for name in folders if not _BYPRODUCTS.fullmatch(name)]
        paths += [Path(parent, name) for name in names]
    files = ((str(path), path.stat()) for path in paths if path.is_file())
    return sorted((name, status.st_size, status.st_mtime_ns) for name, status in files)


def _holds_secret(address: str) -> bool:
    """The query of a download link may be a token, whatever it is called."""
    place, query, _ = address.partition("?")
    return scrub(address) != address or bool(query and place.startswith("http") and place.endswith(_ARCHIVES))


def _downloaded(address: str, cache: Cache) -> str:
    """The address of a local copy. Given the original, uv would write its token into the environment."""
    name = url_filename(address)
    with cache.scratch() as scratch:
        download(address, scratch / name)
        with (scratch / name).open("rb") as file:
            entry = digest(name, hashlib.file_digest(file, "sha256").hexdigest())
        with cache.entry(
            "requirements", entry, lambda folder: (scratch / name).rename(folder / name)
        ) as folder:
            fragment = urlsplit(public_address(address)).fragment  # a hash or a subdirectory
            return (folder / name).as_uri() + (f"#{fragment}" if fragment else "")


def _written_path(requirement: str) -> re.Match[str] | None:
    """Match a requirement that is a path. A bare name means a package, even if a folder has that name."""
    written = _PATH.fullmatch(requirement.strip())
    path = written["path"] if written else ""
    return written if "/" in path or path.startswith((".", "~")) or path.endswith(_ARCHIVES) else None
