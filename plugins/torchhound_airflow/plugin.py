"""The entry point by which Airflow knows the package. Every Airflow process loads it: keep it light."""

from airflow.plugins_manager import AirflowPlugin


class TorchhoundPlugin(AirflowPlugin):
    name = "torchhound"
