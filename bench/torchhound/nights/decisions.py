"""What people decide about incidents."""

from torchhound.errors import TorchhoundError
from torchhound.judge.incidents import Acceptance, Incident
from torchhound.judge.table import IS_NIGHT
from torchhound.nights.conclude import end_bisection
from torchhound.store import Store
from torchhound.store.incidents import read_incidents, record_acceptance
from torchhound.store.verdicts import intact_summaries, summaries


def find_incident(store: Store, prefix: str) -> Incident:
    """The incident whose id starts so."""
    found = [incident for incident in read_incidents(store) if incident.id.startswith(prefix.strip())]
    if len(found) != 1:
        raise TorchhoundError(f"{len(found) or 'No'} incidents have an id that starts with {prefix!r}.")
    return found[0]


def accept(store: Store, incident: Incident, reason: str) -> Acceptance:
    """Take the change as intended: the newest judged build becomes the baseline and anchor of its series."""
    if not reason.strip():
        raise TorchhoundError("Accepting an incident needs a reason.")
    since = reversed(list(summaries(store, incident.target, incident.night)))
    judged = (each.night for each, rows in intact_summaries(store, since, ["role"]) if rows.filter(IS_NIGHT))
    newest = next(judged, incident.night)
    acceptance = Acceptance(reason.strip(), newest)
    if incident.state != "open" or not record_acceptance(store, incident, acceptance):
        raise TorchhoundError(f"Incident {incident.id} is no longer open.")
    end_bisection(store, incident, f"The incident was accepted: {acceptance.reason}")
    return acceptance
