"""What the DAGs' forms share."""

from collections.abc import Iterable
from typing import Any

from airflow.sdk import Param

OPTIONAL_TEXT = ["null", "string"]


def target_field(targets: Iterable[str], title: str, if_empty: str, **more: Any) -> Param:
    """A list to choose a target from. Without `if_empty`, Airflow would label the empty choice "null"."""
    choices: dict[str, Any] = {"enum": [None, *targets], "values_display": {"null": if_empty}}
    return Param(None, type=OPTIONAL_TEXT, title=title, **choices, **more)
