"""Exact item and friend recommendations as MapReduce stages. This package never imports Airflow."""

__version__ = "0.3.0"
