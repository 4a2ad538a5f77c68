"""The same tests, on a final release. There a free retry uses a try."""

from test_real_airflow import *  # noqa: F403
