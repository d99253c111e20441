"""The operators whose counts or allocations differ. Both repeat exactly, so one profile shows them."""

from collections.abc import Mapping, Sequence

from torchhound.records.explanation import Change, Operator, OperatorCost

_MOST_OPERATORS = 6
# An operator that is called as often as before is shown only if its change is this share of the largest.
_LEAST_SHARE = 0.1


def changed_operators(
    arms: Sequence[Mapping[str, Mapping[str, float]]], changes: Sequence[Change]
) -> tuple[Operator, ...]:
    """Those among `changes` come first, and have their times. The others follow by the bytes gained."""
    timed = {each.name.partition(" > ")[0]: each for each in changes if each.kind == "operator"}

    def operator(name: str) -> Operator:
        seconds = (timed[name].control, timed[name].treatment) if name in timed else (0, 0)
        old, new = (
            OperatorCost(seconds=own, **arm.get(name, {})) for arm, own in zip(arms, seconds, strict=True)
        )
        return Operator(name=name, control=old, treatment=new)

    def growth(row: Operator) -> float:
        return row.treatment.bytes - row.control.bytes

    rows = list(map(operator, sorted(arms[0].keys() | arms[1].keys())))
    least = _LEAST_SHARE * max((abs(growth(row)) for row in rows), default=0)
    moved = [row for row in rows if abs(growth(row)) > least or row.control.count != row.treatment.count]
    largest = sorted(moved, key=lambda row: (row.name not in timed, -abs(growth(row))))[:_MOST_OPERATORS]
    return tuple(sorted(largest, key=lambda row: (row.control.seconds - row.treatment.seconds, -growth(row))))
