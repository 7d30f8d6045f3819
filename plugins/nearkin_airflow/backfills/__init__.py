"""Keeps Airflow's backfills from dropping a form or skipping a day in silence."""
