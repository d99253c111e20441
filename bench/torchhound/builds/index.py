"""Reads the nightly index, which is unsorted, skips some nights, and lists wheels for every platform."""

import datetime as dt
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache

from packaging.tags import Tag, sys_tags
from packaging.utils import BuildTag, InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from torchhound.builds.downloads import get_page, url_filename


@dataclass(frozen=True)
class Link:
    url: str
    sha256: str | None


def variant_url(index_url: str, variant: str) -> str:
    return f"{index_url.rstrip('/')}/{variant}"


def read_index(index_url: str, variant: str, package: str) -> dict[str, Link]:
    """The files that the index offers, by name."""
    from pypi_simple import ProjectPage  # slow to import, and only nightlies need it

    html, address = get_page(f"{variant_url(index_url, variant)}/{canonicalize_name(package)}/")
    # The link's text may be a path, so the name comes from its address.
    return {
        url_filename(file.url): Link(file.url, file.digests.get("sha256"))
        for file in ProjectPage.from_html(package, html, address).packages
        if not file.is_yanked
    }


def fitting_wheels(filenames: Iterable[str], package: str, variant: str) -> dict[dt.date, str]:
    """For each night, oldest first, the wheel that suits this Python best."""
    nightlies = {
        night: filename
        for version, _, _, filename in sorted(_fitting(filenames, package))
        if (night := _night(version.dev)) and version.local in {None, variant}
    }
    return dict(sorted(nightlies.items()))


def best_wheel(filenames: Iterable[str], package: str, version: Version) -> str | None:
    """The wheel of one version that suits this Python best."""
    fitting = [each for each in _fitting(filenames, package) if each[0] == version]
    return max(fitting)[-1] if fitting else None


def _fitting(filenames: Iterable[str], package: str) -> Iterator[tuple[Version, int, BuildTag, str]]:
    """The package's wheels that this Python can install, as tuples that sort with the best last."""
    preference = _preference()
    for filename in filenames:
        try:
            name, version, build, wheel_tags = parse_wheel_filename(filename)
        except (InvalidWheelFilename, InvalidVersion):
            continue
        fit = max((preference[tag] for tag in wheel_tags if tag in preference), default=None)
        if name == canonicalize_name(package) and fit is not None:
            yield version, fit, build, filename


@cache  # listing this Python's tags takes 10 ms, and a night asks about a hundred times
def _preference() -> dict[Tag, int]:
    return {tag: -rank for rank, tag in enumerate(sys_tags())}


def _night(dev: int | None) -> dt.date | None:
    try:
        return dt.date.fromisoformat(str(dev)) if re.fullmatch(r"\d{8}", str(dev)) else None
    except ValueError:
        return None
