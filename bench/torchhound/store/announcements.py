"""The announced incidents, grouped by the announcement that they share."""

from dataclasses import dataclass
from functools import partial
from itertools import count

from torchhound.judge.announcements import first_of_its_kind
from torchhound.judge.incidents import Incident
from torchhound.store.incidents import read_incidents
from torchhound.store.objects import Store, if_intact
from torchhound.store.records import agree_on, read_record
from torchhound.store.view import prefetched

_PREFIX = "announcements/"


@dataclass(frozen=True)
class _Place:
    incident: str
    first: str


def announced_groups(store: Store) -> list[list[Incident]]:
    """Each group starts with its first incident. An incident is placed once, and then never moves."""
    view = prefetched(store, keys := store.keys(_PREFIX))
    places = list(filter(None, (if_intact(partial(read_record, view, key, _Place)) for key in keys)))
    numbers = count(len(keys))
    announced = {key.split("/")[2] for key in store.keys("incidents/") if key.endswith("/announcement.json")}
    incidents = {incident.id: incident for incident in read_incidents(store)}
    announced -= {place.incident for place in places}
    # Places are numbered, so of two targets that are judged at once, one must hear of the other's.
    while waiting := next((one for name, one in incidents.items() if name in announced), None):
        first = first_of_its_kind(waiting, _groups(places, incidents))
        place = agree_on(store, _key(next(numbers)), _Place(waiting.id, first.id))
        places.append(place)
        announced.discard(place.incident)
        if place.incident not in incidents:
            incidents = {incident.id: incident for incident in read_incidents(store)}
    return _groups(places, incidents)


def _groups(places: list[_Place], incidents: dict[str, Incident]) -> list[list[Incident]]:
    groups: dict[str, list[Incident]] = {}
    for place in places:
        if place.incident in incidents:
            groups.setdefault(place.first, []).append(incidents[place.incident])
    return list(groups.values())


def _key(number: int) -> str:
    return f"{_PREFIX}{number:08}.json"
