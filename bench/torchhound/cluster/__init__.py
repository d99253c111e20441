"""Describes jobs as Kubernetes pods. The Airflow plugin starts the pods."""
