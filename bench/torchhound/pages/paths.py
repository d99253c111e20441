"""The path of each page under Airflow's base URL. Every task imports this, so keep its imports light."""

import datetime as dt
import re
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import quote, urlsplit

from torchhound.base.errors import TorchhoundError
from torchhound.base.ids import digest

NAME = "torchhound"
FRAME = f"/plugin/{NAME}"  # the page of Airflow's UI that shows ours in a frame
OVERVIEW = f"/{NAME}/"
SEARCH = f"{OVERVIEW}series"
INCIDENTS = f"{OVERVIEW}incidents"
COMPARISONS = f"{OVERVIEW}comparisons"
BISECTIONS = f"{OVERVIEW}bisections"
ASSETS = f"{OVERVIEW}assets/"
DOWNLOADS = f"{OVERVIEW}downloads/"


class NoPageError(TorchhoundError):
    """The address names nothing that the store holds."""


class DamagedPageError(NoPageError):
    """The page was not found, but it may be in a part of the store that cannot be read."""


def night_path(target: str, night: dt.date, run_id: str = "") -> str:
    return f"{OVERVIEW}nights/{quote(target)}/{night}/{run_id}".removesuffix("/")


def pairs_path(target: str, night: dt.date, run_id: str, case: str) -> str:
    return f"{night_path(target, night, run_id)}/{slug(case)}"


def series_path(target: str, case: str) -> str:
    return f"{SEARCH}/{quote(target)}/{slug(case)}"


def incident_path(incident_id: str) -> str:
    return f"{INCIDENTS}/{incident_id}"


def trace_path(location: str) -> str:
    """`location` is where a culprit says that the trace is: STORE/bisections/ID/traces/NAME."""
    return f"{DOWNLOADS}traces/{location.rpartition('/bisections/')[2].replace('/traces/', '/')}"


def imported_path(source: str, case: str) -> str:
    return f"{OVERVIEW}imported/{slug(source)}/{slug(case)}"


def comparison_path(comparison_id: str, case: str | None = None) -> str:
    """With `case`, the raw pairs of that case."""
    return f"{COMPARISONS}/{comparison_id}" + ("" if case is None else f"/{slug(case)}")


def bisection_path(bisection_id: str) -> str:
    return f"{BISECTIONS}/{bisection_id}"


def list_path(first_page: str, number: int) -> str:
    return first_page if number == 1 else f"{first_page}/page/{number}"


@lru_cache(maxsize=1024)  # a case's page has a link on each of its rows
def slug(case: str) -> str:
    """A short form of any case's name that is safe in a URL and in a file name."""
    return "-".join([*re.findall(r"\w+", case.lower()[:40], re.ASCII), digest(case)[:8]])


def case_digest(case_slug: str) -> str:
    """The start of the digest of the case's name. Empty if this is no slug."""
    return found[1] if (found := re.search(r"(?:^|-)([0-9a-f]{8})\Z", case_slug)) else ""


def unslug(case_slug: str, cases: Iterable[str]) -> str | None:
    return next((case for case in cases if slug(case) == case_slug), None)


def framed_url(base_url: str, path: str) -> str:
    """The page inside Airflow's UI, which asks for a login first. `base_url` is its `[api] base_url`."""
    base = base_url.rstrip("/")
    return f"{base}{FRAME}{urlsplit(base).path}{path}"
