"""Finding the incident that a person names, accepting it, and muting cases. Each is safe to repeat."""

import datetime as dt
from collections.abc import Sequence

from torchhound.base.secrets import scrub
from torchhound.base.wording import by_whom
from torchhound.incidents.lifecycle import end_bisections
from torchhound.incidents.lost import name_lost_records, read_checked_incidents
from torchhound.incidents.model import Acceptance, Incident, IncidentError, Mute
from torchhound.incidents.records import read_incidents, read_mutes, record_ending, record_mute, reread
from torchhound.judge.table import IS_NIGHT
from torchhound.records.metrics import matches
from torchhound.store import Store
from torchhound.store.verdicts import intact_summaries, summaries

_MOST_LISTED = 10


class AmbiguousIdError(IncidentError):
    def __init__(self, prefix: str, incidents: Sequence[Incident]) -> None:
        listed = ", ".join(incident.id for incident in incidents[:_MOST_LISTED])
        more = " and others" if len(incidents) > _MOST_LISTED else ""
        super().__init__(
            f"{len(incidents)} incidents have an id that starts with {prefix!r}: {listed}{more}."
        )
        self.incidents = incidents


class ClosedError(IncidentError):
    """The incident has ended, perhaps a moment ago and by somebody else's hand."""

    def __init__(self, incident: Incident) -> None:
        if acceptance := incident.acceptance:
            how = f"It was accepted{by_whom(acceptance.user, acceptance.time)}: {acceptance.reason}"
        else:
            how = f"It is {incident.state}."
        super().__init__(f"Incident {incident.id} is no longer open. {how}")


def find_incident(store: Store, prefix: str) -> Incident:
    """The incident whose id starts with `prefix`."""
    if not (start := prefix.strip().lower()):  # an unset shell variable would match a store's only incident
        raise IncidentError("The incident's id is empty. `torchhound incidents` lists them.")
    found = [incident for incident in read_incidents(store) if incident.id.startswith(start)]
    if not found:
        read_checked_incidents(store)  # to warn if the incident's records are lost
        raise IncidentError(f"No incidents have an id that starts with {prefix!r}.")
    if len(found) > 1:
        raise AmbiguousIdError(prefix, found)
    name_lost_records(store, found)
    return found[0]


def accept(store: Store, incident: Incident, reason: str, user: str = "") -> Acceptance:
    """Take the change as intended: the newest judged build becomes the baseline and anchor of its series.

    Accepting it again with the same reason succeeds, and returns the first acceptance.
    """
    if not (reason := reason.strip()):
        raise IncidentError("Accepting an incident needs a reason.")
    if incident.state == "open":
        since = reversed(list(summaries(store, incident.target, incident.night)))
        judged = (each for each, rows in intact_summaries(store, since, ["role"]) if rows.filter(IS_NIGHT))
        newest = next((each.night for each in judged), incident.night)
        record_ending(store, incident, Acceptance(reason, newest, user, dt.datetime.now(dt.UTC)))
        incident = reread(store, incident)  # of two people at once, only one has written the record
    if incident.acceptance is None or incident.acceptance.reason != scrub(reason):
        raise ClosedError(incident)
    end_bisections(store, incident, f"The incident was accepted: {reason}")
    return incident.acceptance


def mute(store: Store, case: str, until: dt.date, reason: str = "", user: str = "") -> None:
    """Open no incident for a case, or for a pattern of cases, until after the night `until`."""
    if not (case := case.strip()):
        raise IncidentError("A mute needs a case's name.")
    known = ((each.case, each.until, each.reason) for each in read_mutes(store))
    if (case, until, scrub(reason.strip())) not in known:
        record_mute(store, Mute(case, until, reason.strip(), user, dt.datetime.now(dt.UTC)))


def unmute(store: Store, case: str, user: str = "") -> None:
    """End the mute that has exactly this name or pattern, if it is in force. Past nights stay muted."""
    if any(each.case == case.strip() for each in mutes_in_force(store)):
        mute(store, case, dt.datetime.now(dt.UTC).date() - dt.timedelta(days=1), user=user)


def mutes_in_force(store: Store, cases: Sequence[str] | None = None) -> list[Mute]:
    """Today's mutes: all of them, or those that cover one of `cases`."""
    today = dt.datetime.now(dt.UTC).date()
    current = (each for each in read_mutes(store) if each.until >= today)
    return [each for each in current if cases is None or any(matches(case, each.case) for case in cases)]
