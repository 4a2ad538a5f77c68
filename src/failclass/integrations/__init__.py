"""Plug-ins that let failclass decide another program's retries.

Each module is named after its host, imports it, and has one function, `by_cause`:
airflow, celery, dagster, parsl, prefect, stamina and tenacity. This package imports no host.
"""
