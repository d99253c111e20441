"""The incidents of a snapshot of the store."""

from torchhound.incidents.decisions import AmbiguousIdError, find_incident
from torchhound.incidents.lost import find_lost_incidents, name_lost_records
from torchhound.incidents.model import Incident, IncidentError
from torchhound.incidents.records import read_incidents
from torchhound.pages.paths import NoPageError
from torchhound.pages.runs import last_summaries
from torchhound.report.incidents import by_urgency
from torchhound.store.snapshot import Snapshot
from torchhound.store.verdicts import judged_targets

_CHECKED_DAYS = 28


def stored_incidents(snapshot: Snapshot) -> list[Incident]:
    return by_urgency(read_incidents(snapshot))


def check_incidents(snapshot: Snapshot) -> None:
    """Report as damage the lost records of known incidents, and of those that recent nights opened."""
    incidents = stored_incidents(snapshot)
    name_lost_records(snapshot, incidents)
    for target in judged_targets(snapshot):
        find_lost_incidents(snapshot, target, last_summaries(snapshot, target, _CHECKED_DAYS), incidents)


def named_incident(snapshot: Snapshot, incident_id: str) -> Incident:
    """The start of an id is enough. If it fits several, this raises `AmbiguousIdError`."""
    try:
        return find_incident(snapshot, incident_id)
    except AmbiguousIdError:
        raise
    except IncidentError as error:
        raise NoPageError(str(error)) from None
