"""The path of each page under Airflow's base URL. Every task imports this, so keep its imports light."""

import datetime as dt
import re
from collections.abc import Iterable
from urllib.parse import quote, urlsplit

from torchhound.base.errors import TorchhoundError
from torchhound.base.ids import digest

NAME = "torchhound"
FRAME = f"/plugin/{NAME}"  # the page of Airflow's UI that shows ours in a frame
OVERVIEW = f"/{NAME}/"
SEARCH = f"{OVERVIEW}series"
INCIDENTS = f"{OVERVIEW}incidents"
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


def slug(case: str) -> str:
    """A short form of any case's name that is safe in a URL and in a file name."""
    return "-".join([*re.findall(r"\w+", case.lower()[:40], re.ASCII), digest(case)[:8]])


def unslug(case_slug: str, cases: Iterable[str]) -> str | None:
    return next((case for case in cases if slug(case) == case_slug), None)


def framed_url(base_url: str, path: str) -> str:
    """The page inside Airflow's UI, which asks for a login first. `base_url` is its `[api] base_url`."""
    base = base_url.rstrip("/")
    return f"{base}{FRAME}{urlsplit(base).path}{path}"
