"""Finds unknown settings, and suggests the nearest known one for each."""

import difflib
from collections.abc import Iterable, Iterator
from typing import Any, get_args

from pydantic import BaseModel


def unknown_keys(section: Any, values: Any, where: str, prefix: str = "") -> Iterator[str]:
    if arguments := get_args(section):  # a table of tables, or an array of them
        inner = arguments[-1] if isinstance(values, dict) else arguments[0]
        items = (
            values.items() if isinstance(values, dict) else enumerate(values if type(values) is list else [])
        )
        for key, item in items:
            yield from unknown_keys(inner, item, where, f"{prefix}{key}.")
    elif isinstance(values, dict) and (known := _fields(section)):
        for key, value in values.items():
            if key in known:
                yield from unknown_keys(known[key], value, where, f"{prefix}{key}.")
            else:
                nearest = difflib.get_close_matches(key, known, n=1, cutoff=0)[0]
                yield f"Unknown setting {prefix}{key} {where}. Did you mean {prefix}{nearest}?"


def _fields(section: Any) -> dict[str, Any]:
    if isinstance(section, type) and issubclass(section, BaseModel):
        return {name: field.annotation for name, field in section.model_fields.items()}
    return {name: field.type for name, field in getattr(section, "__dataclass_fields__", {}).items()}


def misspelt_variables(model: type[BaseModel], start: str, names: Iterable[str]) -> Iterator[str]:
    """Names far from any setting are ignored: Kubernetes sets `TORCHHOUND_PORT` for a Service so named."""
    for name in names:
        if not name.startswith(start):
            continue
        keys = name.removeprefix(start).lower().split("__")
        if difflib.get_close_matches(keys[0], model.model_fields, cutoff=0.75):
            nested: Any = None
            for key in reversed(keys):
                nested = {key: nested}
            yield from unknown_keys(model, nested, f"in the variable {name}")
