"""The incidents of a snapshot of the store."""

from torchhound.bisection.state import with_results
from torchhound.incidents.decisions import AmbiguousIdError, find_incident
from torchhound.incidents.lost import name_lost_records, replay_signals
from torchhound.incidents.model import Incident, IncidentError
from torchhound.incidents.records import read_incidents
from torchhound.pages.paths import NoPageError
from torchhound.pages.read_ahead import list_incidents, list_recent_nights
from torchhound.pages.runs import fetch_summaries_ahead, last_summaries, summary_table
from torchhound.report.incidents import by_urgency
from torchhound.store.snapshot import Snapshot
from torchhound.store.verdicts import judged_targets

_CHECKED_DAYS = 28


def stored_incidents(snapshot: Snapshot) -> list[Incident]:
    list_incidents(snapshot)
    return snapshot.once("incidents", lambda: by_urgency(read_incidents(snapshot)))


def read_recent_ahead(snapshot: Snapshot) -> None:
    """Start to fetch the incidents, and every target's recent verdicts."""
    list_incidents(snapshot)
    list_recent_nights(snapshot, _CHECKED_DAYS)
    fetch_summaries_ahead(snapshot, _CHECKED_DAYS)


def check_incidents(snapshot: Snapshot) -> None:
    """Report as damage the lost records of known incidents, and of those that recent nights opened."""
    read_recent_ahead(snapshot)
    incidents = stored_incidents(snapshot)
    still_open = [each for each in incidents if each.state == "open"]
    for incident in still_open:
        snapshot.list_ahead(f"told/{incident.id}-")
    with_results(snapshot, [name for incident in still_open for name in incident.bisections])
    name_lost_records(snapshot, incidents)
    for target in judged_targets(snapshot):
        runs = (summary_table(snapshot, each) for each in last_summaries(snapshot, target, _CHECKED_DAYS))
        replay_signals(snapshot, target, filter(None, runs), incidents)


def named_incident(snapshot: Snapshot, incident_id: str) -> Incident:
    """The start of an id is enough. If it fits several, this raises `AmbiguousIdError`."""
    list_incidents(snapshot)
    try:
        return find_incident(snapshot, incident_id)
    except AmbiguousIdError:
        raise
    except IncidentError as error:
        raise NoPageError(str(error)) from None
