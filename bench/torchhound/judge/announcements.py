"""Which incidents of several targets are one piece of news."""

from collections.abc import Iterable, Sequence

from torchhound.judge.incidents import Incident


def first_of_its_kind(incident: Incident, groups: Iterable[Sequence[Incident]]) -> Incident:
    """The incident whose announcement this one shares, or itself. A group starts with its first incident."""
    return next((group[0] for group in groups if _belongs(incident, group)), incident)


def _belongs(incident: Incident, group: Sequence[Incident]) -> bool:
    """Every variant of a nightly is cut from one commit, so the same nights are the same commits."""
    first = group[0]
    announced = {case for other in group for case in other.cases}
    return (
        incident.kind == first.kind
        # Not equal ranges: a target that missed a night sees the same change over a wider one.
        and max(incident.control, first.control) < min(incident.night, first.night)
        and 2 * len(announced.intersection(incident.cases)) >= len(incident.cases)
        and all(other.target != incident.target for other in group)
        and any(other.state == "open" for other in group)
    )
