"""Renders the page at a path. Links are relative, so the pages work under any prefix, and as files."""

import datetime as dt
from collections.abc import Container
from dataclasses import dataclass, replace
from functools import cached_property
from http import HTTPStatus
from typing import Any

from torchhound.builds.workspace import Workspace
from torchhound.incidents.decisions import AmbiguousIdError
from torchhound.pages import paths
from torchhound.pages.bisections import list_bisections, read_bisection
from torchhound.pages.comparisons import list_comparisons, read_compared_case, read_comparison
from torchhound.pages.forms import Dags, Refusal
from torchhound.pages.imported import imported_summary, read_imported_case, with_imported
from torchhound.pages.incident import read_incident
from torchhound.pages.incidents import check_incidents, stored_incidents
from torchhound.pages.listing import page_number
from torchhound.pages.night import read_night
from torchhound.pages.overview import read_overview
from torchhound.pages.pairs import read_pairs
from torchhound.pages.paths import DamagedPageError, NoPageError
from torchhound.pages.rendering import render
from torchhound.pages.search import MOST_ROWS, search_cases
from torchhound.pages.series import read_series
from torchhound.report.incidents import read_statuses
from torchhound.store.objects import collect_damage
from torchhound.store.snapshot import Snapshot
from torchhound.store.verdicts import WINDOW


@dataclass(frozen=True)
class Links:
    """Makes links that are relative to the page at `path`. That path is relative to the overview."""

    path: str
    files: Container[str] | None = None
    """For static files: the pages that are written."""

    def __call__(self, path: str) -> str | None:
        """None for a page that is not written."""
        up = "../" * self.path.count("/") or "./"
        if self.files is None or path.startswith(paths.ASSETS):
            return up + path.removeprefix(paths.OVERVIEW)
        return up + file_name(path) if path in self.files else None


@dataclass
class Site:
    workspace: Workspace
    today: dt.date
    may_edit: bool = False
    files: Container[str] | None = None
    dags: Dags | None = None
    refusal: Refusal | None = None
    """A form that was just sent with a mistake."""

    @cached_property
    def snapshot(self) -> Snapshot:
        return Snapshot(self.workspace.store)

    def page(self, path: str, search: str = "", days: int = WINDOW.days) -> str:
        """`path` is relative to the overview, and not quoted."""
        imported = imported_summary(self.snapshot)
        with collect_damage() as damage:
            try:
                template, view = self._view(path, search, days)
            except NoPageError as error:
                kind = DamagedPageError if damage.errors else NoPageError
                raise kind(" ".join([str(error), *damage.messages, imported.notice]).strip()) from None
            finally:
                if self.files is None:  # static files share their snapshot, but a served page has its own
                    self.snapshot.forget_computed()
        return render(
            template,
            view=view,
            href=Links(path, self.files),
            damage=damage.messages,
            # Static files are written after `check`, so they never use a summary that lacks a run.
            notice=imported.notice if self.files is None else "",
            search=search,
            today=self.today,
            may_edit=self.may_edit,
            refusal=self.refusal,
            is_served=self.files is None,
        )

    def _view(self, path: str, search: str, days: int) -> tuple[str, Any]:
        workspace, snapshot = self.workspace, self.snapshot
        match path.split("/"):
            case [""]:
                imported_summary(snapshot).read_ahead()
                overview = read_overview(workspace, snapshot, self.today)
                return "overview", replace(overview, imported=imported_summary(snapshot).overview)
            case ["nights", target, night, run_id, case]:
                return "pairs", read_pairs(snapshot, target, _date(night), run_id, case)
            case ["nights", target, night, *run_id] if len(run_id) < 2:
                return "night", read_night(
                    workspace, snapshot, target, _date(night), "".join(run_id), self.today
                )
            case ["series"]:
                imported_summary(snapshot).read_ahead(with_series=True)
                # Static files are searched in the browser, which needs every row.
                return "search", search_cases(snapshot, search, MOST_ROWS if self.files is None else None)
            case ["series", target, case]:
                imported_summary(snapshot).read_ahead()
                return "series", with_imported(snapshot, read_series(snapshot, target, case, days))
            case ["imported", source, case]:
                return "imported", read_imported_case(snapshot, source, case)
            case ["comparisons"]:
                return "comparisons", list_comparisons(snapshot, 1)
            case ["comparisons", "page", number]:
                return "comparisons", list_comparisons(snapshot, page_number(number))
            case ["comparisons", name]:
                return "comparison", read_comparison(snapshot, name)
            case ["comparisons", name, case]:
                return "compared_case", read_compared_case(snapshot, name, case)
            case ["bisections"]:
                return "bisections", list_bisections(snapshot, 1)
            case ["bisections", "page", number]:
                return "bisections", list_bisections(snapshot, page_number(number))
            case ["bisections", name]:
                return "bisection_page", read_bisection(snapshot, name)
            case ["incidents"]:
                check_incidents(snapshot)
                return "incidents", read_statuses(snapshot, stored_incidents(snapshot))
            case ["incidents", incident_id]:
                try:
                    return "incident", read_incident(snapshot, incident_id, self.dags)
                except AmbiguousIdError as error:
                    return "matching_incidents", read_statuses(snapshot, error.incidents)
        raise NoPageError(f"There is no page {path}.")


def error_page(path: str, message: str, status: int, title: str = "", advice: str = "") -> str:
    texts = {"title": title or HTTPStatus(status).phrase, "message": message, "advice": advice}
    return render("error", **texts, href=Links(path), damage=[], notice="", search="")


def file_name(path: str) -> str:
    name = path.removeprefix(paths.OVERVIEW) or "index"
    return name if path.startswith(paths.DOWNLOADS) else f"{name}.html"


def _date(text: str) -> dt.date:
    try:
        day = dt.date.fromisoformat(text)
    except ValueError:
        raise NoPageError(f"{text} is not a date. Write YYYY-MM-DD.") from None
    if day.year in (dt.MINYEAR, dt.MAXYEAR):  # a page also looks at the weeks around its night
        raise NoPageError(f"There is no night {day}.")
    return day
