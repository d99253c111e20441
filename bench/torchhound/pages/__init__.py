"""The store as web pages: inside Airflow's UI, or as static files."""
