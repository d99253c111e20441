"""The incidents of a snapshot of the store."""

from torchhound.incidents.decisions import find_incident
from torchhound.incidents.lost import IS_REAL_SIGNAL, find_lost_incidents, name_lost_records
from torchhound.incidents.model import Incident, IncidentError
from torchhound.incidents.records import read_incidents
from torchhound.judge.table import to_rows
from torchhound.pages.paths import NoPageError
from torchhound.pages.runs import last_summaries
from torchhound.report.incidents import by_urgency
from torchhound.store.snapshot import Snapshot
from torchhound.store.verdicts import intact_summary, judged_targets

_CHECKED_DAYS = 28


def stored_incidents(snapshot: Snapshot) -> list[Incident]:
    return by_urgency(read_incidents(snapshot))


def check_incidents(snapshot: Snapshot) -> None:
    """Report as damage the lost records of known incidents, and of those that recent nights opened."""
    name_lost_records(snapshot, stored_incidents(snapshot))
    for target in judged_targets(snapshot):
        tables = (intact_summary(snapshot, each) for each in last_summaries(snapshot, target, _CHECKED_DAYS))
        signals = [row for table in tables if table for row in to_rows(table, IS_REAL_SIGNAL)]
        find_lost_incidents(snapshot, target, signals, stored_incidents(snapshot))


def named_incident(snapshot: Snapshot, incident_id: str) -> Incident:
    """The start of an id is enough, since the form of the DAG `bisection` takes one and links here."""
    try:
        return find_incident(snapshot, incident_id)
    except IncidentError as error:
        raise NoPageError(str(error)) from None
