"""Turns rows of the table `imported` back into measurements."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from torchhound.formats import v3
from torchhound.formats.pytest_benchmark import case_of
from torchhound.formats.torchbench_names import split_name, variant_of
from torchhound.records.quantities import Quantity
from torchhound.records.runs import Measurement, marks_failure, masked, number


def restored(tool: str, rows: Sequence[Mapping[str, Any]], is_partial: bool) -> tuple[Measurement, ...]:
    """Set `is_partial` for rows of the first release, whose case names depend on the rest of the file.

    Such rows get their cases afresh, from the name that the file gave each measurement.
    """
    found = [_as_stored(tool, row) for row in rows]
    if is_partial and tool == "pytest-benchmark":
        return tuple(masked(replace(each, case=case_of(each.name))) for each in found)
    if is_partial and tool == "torchbench":
        return tuple(masked(_converted(each, *split_name(each.name, rows[0]["suite"]))) for each in found)
    if is_partial and tool == "v3":
        runners = {_fields(each.name).get("runner.type") for each in found}
        return tuple(_renamed_v3(each, is_mixed=len(runners) > 1) for each in found)
    return tuple(found)


def _as_stored(tool: str, row: Mapping[str, Any]) -> Measurement:
    quantity = Quantity(row["metric"], row["unit"], row["scale"], row["higher_is_better"])
    about: dict[str, Any] = {}
    if tool == "v3":
        about = {name: row[name] for name in ("suite", "device", "time")}
        about["variant"] = _described(row["name"]).variant
    elif tool == "torchbench":
        about["variant"] = variant_of(row["name"], row["suite"])
    return Measurement(
        row["name"], row["case"], quantity, row["value"], row["failure"], row["deviation"], **about
    )


def _renamed_v3(each: Measurement, is_mixed: bool) -> Measurement:
    """The first release stored the first record's device in every row, and only units in `extra_info`."""
    if not (fields := _fields(each.name)):
        return each
    described = _described(each.name)
    is_gpu = not is_mixed and each.device != fields.get("benchmark.device")
    device = v3.device_of(fields, each.device or "" if is_gpu else "")
    quantity = described.quantity
    if "metric.unit" not in fields and each.quantity.unit in ("s", "B"):
        quantity = replace(quantity, unit=each.quantity.unit, scale=each.quantity.scale)
        quantity = replace(quantity, zero_fails=quantity.metric != "device_memory")
    found = _converted(each, described.case, quantity)
    return replace(found, name=described.name, suite=described.suite, device=device)


def _converted(each: Measurement, case: str, quantity: Quantity) -> Measurement:
    if each.metric == "output":
        return replace(each, case=case)
    scale = quantity.scale / each.quantity.scale
    value, deviation = number(each.value, scale), number(each.deviation, scale)
    if value is not None and marks_failure(quantity, value):
        return replace(each, case=case, quantity=quantity, value=None, failure=f"{value / quantity.scale:g}")
    return replace(each, case=case, quantity=quantity, value=value, deviation=deviation)


@lru_cache(maxsize=1 << 16)
def _described(name: str) -> Measurement:
    return v3.describe(_fields(name))


def _fields(name: str) -> dict[str, str]:
    try:
        return dict(json.loads(name))
    except ValueError:  # a secret in it was masked
        return {}
