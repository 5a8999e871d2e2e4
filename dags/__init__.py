"""The Airflow DAGs of each project in `RECMILL_CONFIG`."""
