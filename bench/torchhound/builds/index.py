"""The nightly index, read as it really is: unsorted, with gaps, and with wheels for every platform."""

import datetime as dt
import re
from collections.abc import Iterable
from dataclasses import dataclass

from packaging.tags import Tag, sys_tags
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import InvalidVersion

from torchhound.builds.downloads import get_page, url_filename


@dataclass(frozen=True)
class Link:
    url: str
    sha256: str | None


def variant_url(index_url: str, variant: str) -> str:
    return f"{index_url.rstrip('/')}/{variant}"


def read_index(index_url: str, variant: str, package: str) -> dict[str, Link]:
    """The files that the index offers, by name."""
    return parse_index(*get_page(f"{variant_url(index_url, variant)}/{canonicalize_name(package)}/"), package)


def parse_index(html: bytes, address: str, package: str) -> dict[str, Link]:
    from pypi_simple import ProjectPage  # slow to import, and only nightlies need it

    # The link's text may be a path, so the name comes from its address.
    return {
        url_filename(file.url): Link(file.url, file.digests.get("sha256"))
        for file in ProjectPage.from_html(package, html, address).packages
        if not file.is_yanked
    }


def fitting_wheels(
    filenames: Iterable[str], package: str, variant: str, tags: Iterable[Tag] | None = None
) -> dict[dt.date, str]:
    """For each night, oldest first, the wheel that suits `tags` best. They default to this Python's."""
    preference = {tag: -rank for rank, tag in enumerate(tags or sys_tags())}
    candidates = []
    for filename in filenames:
        try:
            name, version, build, wheel_tags = parse_wheel_filename(filename)
        except (InvalidWheelFilename, InvalidVersion):
            continue
        fit = max((preference[tag] for tag in wheel_tags if tag in preference), default=None)
        night = _night(version.dev)
        # macOS wheels carry no variant.
        if (
            name == canonicalize_name(package)
            and version.local in {None, variant}
            and night
            and fit is not None
        ):
            candidates.append((night, version, fit, build, filename))
    return {candidate[0]: candidate[-1] for candidate in sorted(candidates)}


def _night(dev: int | None) -> dt.date | None:
    try:
        return dt.date.fromisoformat(str(dev)) if re.fullmatch(r"\d{8}", str(dev)) else None
    except ValueError:
        return None
