"""The engine: builds, experiments, verdicts and bisections. It imports neither Airflow nor torch."""
