"""The buttons on a task's page."""

from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from airflow.sdk import BaseOperator, BaseOperatorLink, conf

PAGE_PREFIX = "/nearkin"
AIRFLOW_APP = "nearkin.airflow_app"
"""The key under which a request to the page carries the application that the page is mounted in."""


def airflow_url(path: str = "", /, **query: str | None) -> str:
    """It names no host, so that a visitor stays on the one that holds their login."""
    base = urlsplit(conf.get("api", "base_url", fallback="") or "").path.rstrip("/")
    asked = urlencode({name: value for name, value in query.items() if value})
    return f"{base}/{quote(path.lstrip('/'))}{'?' if asked else ''}{asked}"


def page_url(path: str = "", /, **query: str | None) -> str:
    return airflow_url(f"{PAGE_PREFIX}/{path}", **query)


class ResultsLink(BaseOperatorLink):
    name = "Nearkin results"

    def get_link(self, operator: BaseOperator, *, ti_key: Any) -> str:
        return getattr(operator, "results_url", None) or page_url(ti_key.dag_id)


class YarnLink(BaseOperatorLink):
    name = "YARN application"

    def get_link(self, operator: BaseOperator, *, ti_key: Any) -> str:
        return getattr(operator, "job_url", "")
