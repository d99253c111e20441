"""Decides whether a series' indexes, such as 1.9 and 1.12, are decimals or release numbers."""

import re
from collections.abc import Sequence
from decimal import Decimal
from functools import lru_cache
from itertools import pairwise
from typing import Any

DECIMAL, RELEASE, EITHER = "decimal", "release", "either"
TWO_PARTS = re.compile(r"[0-9]{1,9}(?:[.,][0-9]{1,18})?")


def is_in_order(values: Sequence[Any]) -> bool:
    """Whether the values are sorted, in either direction."""
    return sorted(values) in (list(values), list(reversed(values)))


@lru_cache(maxsize=64)  # most series of a file have the same indexes
def two_part_reading(cells: tuple[str, ...]) -> tuple[str, str]:
    """DECIMAL, RELEASE or EITHER for cells in file order, and an ambiguous cell if there is one."""
    parts = {cell: cell.replace(",", ".").partition(".") for cell in cells}
    fractions = {cell: minor for cell, (_, _, minor) in parts.items() if minor}
    releases = {cell: (int(major), int(minor or 0)) for cell, (major, _, minor) in parts.items()}
    decimals = {cell: Decimal("".join(each)) for cell, each in parts.items()}
    by_value = sorted({(decimals[cell], releases[cell]) for cell in parts})
    collisions = {a for (a, _), (b, _) in pairwise(by_value) if a == b}  # as in 1.1 and 1.10
    unclear = max(parts, key=lambda cell: (decimals[cell] in collisions, len(fractions.get(cell, ""))))
    is_padded = any(re.match(r"0\d", minor) for minor in fractions.values())  # no release is 1.05
    # Decimals have trailing zeros only if all have the same length. So 1.10 beside 1.9 is a release.
    known = set(releases.values())
    counts_past_nine = len(set(map(len, fractions.values()))) > 1 and any(
        minor and minor % 10 == 0 and known & {(major, minor - 1), (major, minor + 1)}
        for major, minor in known
    )
    if not collisions and all(a < b for (_, a), (_, b) in pairwise(by_value)):
        return RELEASE if counts_past_nine and not is_padded else EITHER, ""
    if is_padded:
        return DECIMAL, unclear if collisions else ""
    as_decimals = not collisions and is_in_order([decimals[cell] for cell in cells])
    as_releases = is_in_order([releases[cell] for cell in cells])
    if as_decimals and not as_releases:
        return DECIMAL, ""
    if counts_past_nine:
        return RELEASE, ""
    if any("," in cell for cell in parts):
        return DECIMAL, unclear if collisions else ""
    if as_releases and not as_decimals:
        return RELEASE, ""
    steps = [b - a for (a, _), (b, _) in pairwise(by_value)]
    return DECIMAL, "" if steps[1:] and len(set(steps)) == 1 else unclear
