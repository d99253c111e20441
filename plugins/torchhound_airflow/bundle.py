"""Tells Airflow where the DAGs are."""

from pathlib import Path
from typing import Any

from airflow.dag_processing.bundles.local import LocalDagBundle


def dags_folder() -> Path:
    """The copy inside an installed wheel, or else the checkout's own."""
    package = Path(__file__).parent
    return package / "dags" if (package / "dags").is_dir() else package.parents[1] / "dags"


class TorchhoundBundle(LocalDagBundle):
    def __init__(self, **arguments: Any) -> None:
        super().__init__(path=str(dags_folder()), **arguments)
