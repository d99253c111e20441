"""Finding the incident that a person names, and accepting it."""

from torchhound.base.errors import TorchhoundError
from torchhound.incidents.lifecycle import end_bisections
from torchhound.incidents.lost import name_lost_records, read_checked_incidents
from torchhound.incidents.model import Acceptance, Incident, IncidentError
from torchhound.incidents.records import read_incidents, record_ending
from torchhound.judge.table import IS_NIGHT
from torchhound.store import Store
from torchhound.store.verdicts import intact_summaries, summaries


def find_incident(store: Store, prefix: str) -> Incident:
    """The incident whose id starts with `prefix`."""
    if not (start := prefix.strip().lower()):  # an unset shell variable would match a store's only incident
        raise IncidentError("The incident's id is empty. `torchhound incidents` lists them.")
    found = [incident for incident in read_incidents(store) if incident.id.startswith(start)]
    if not found:
        read_checked_incidents(store)  # to warn if the incident's records are lost
    if len(found) != 1:
        raise IncidentError(f"{len(found) or 'No'} incidents have an id that starts with {prefix!r}.")
    name_lost_records(store, found)
    return found[0]


def accept(store: Store, incident: Incident, reason: str) -> Acceptance:
    """Take the change as intended: the newest judged build becomes the baseline and anchor of its series."""
    if not reason.strip():
        raise TorchhoundError("Accepting an incident needs a reason.")
    since = reversed(list(summaries(store, incident.target, incident.night)))
    judged = (each.night for each, rows in intact_summaries(store, since, ["role"]) if rows.filter(IS_NIGHT))
    newest = next(judged, incident.night)
    acceptance = Acceptance(reason.strip(), newest)
    if incident.state != "open" or not record_ending(store, incident, acceptance):
        raise TorchhoundError(f"Incident {incident.id} is no longer open.")
    end_bisections(store, incident, f"The incident was accepted: {acceptance.reason}")
    return acceptance
