"""When ratios of instruction counts agree so closely that they need no statistical test."""

import math
from collections.abc import Sequence

REPEAT_PAIRS = 2
# The ratios of all the pairs must lie within this share of the floor.
REPEAT_SHARE = 0.25


def repeats(harms: Sequence[float], floor: float) -> bool:
    """`floor` is a log ratio, as the harms are."""
    return len(harms) >= REPEAT_PAIRS and max(harms) - min(harms) <= REPEAT_SHARE * floor


def is_narrow(low: float | None, high: float | None, floor: float | None) -> bool:
    """Whether a ratio's interval is as narrow as that of ratios that repeat. `floor` is a fraction."""
    return bool(low and high and floor and math.log(high / low) <= 2 * REPEAT_SHARE * floor)
