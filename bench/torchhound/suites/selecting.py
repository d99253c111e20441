"""Selects a suite's cases by keywords, tags and names."""

from collections.abc import Sequence

from torchhound.base.errors import InputError
from torchhound.records.jobs import Selection
from torchhound.records.results import Case

_MOST_NAMED = 12


def select(cases: Sequence[Case], selection: Selection) -> list[Case]:
    """The selected cases, sorted by name. It is an error if none matches a keyword and the tags."""
    keywords, tags = [each.lower() for each in selection.keywords] or [""], set(selection.tags)
    matching = [
        case
        for case in cases
        if any(each in case.name.lower() for each in keywords) and tags <= set(case.tags)
    ]
    if not matching:
        raise InputError(f"The suite {selection.suite} has {_why_none(cases, selection)}.")
    named = (case for case in matching if selection.names is None or case.name in selection.names)
    return sorted(named, key=lambda case: case.name)


def _why_none(cases: Sequence[Case], selection: Selection) -> str:
    if not cases:
        return "no benchmarks" if selection.adapter else "no bench_NAME function"
    known = sorted({tag for case in cases for tag in case.tags})
    if unknown := [tag for tag in selection.tags if tag not in known]:
        return f"no tag {unknown[0]!r}" + (f", only {', '.join(known)}" if known else "")
    wanted = [
        *([f"matches {' or '.join(map(repr, selection.keywords))}"] if selection.keywords else []),
        *(f"has the tag {tag}" for tag in selection.tags),
    ]
    few = len(cases) <= _MOST_NAMED
    command = f"torchhound cases --suite {selection.suite}" if selection.adapter else "torchhound cases"
    others = f", only {', '.join(case.name for case in cases)}" if few else f". `{command}` lists them"
    return f"no case that {' and '.join(wanted)}{others}"
