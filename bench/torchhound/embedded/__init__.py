"""A local Airflow, driven through its command line and its REST API."""
