"""What Airflow loads through the distribution's ``airflow.plugins`` entry point."""

import os
from typing import Any

from airflow.plugins_manager import AirflowPlugin

from nearkin_airflow.links import AIRFLOW_APP, PAGE_PREFIX, page_url
from nearkin_airflow.timetable import NightlyTimetable


class LazyPage:
    """Every Airflow process loads plugins, but only the API server should pay for importing the page."""

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        from nearkin_airflow.page.app import app

        await app(scope | {AIRFLOW_APP: scope["app"]}, receive, send)


class NearkinPlugin(AirflowPlugin):
    name = "nearkin"
    timetables = [NightlyTimetable]  # noqa: RUF012
    fastapi_apps = [{"name": "Nearkin", "app": LazyPage(), "url_prefix": PAGE_PREFIX}]  # noqa: RUF012
    # With no url_route it opens in a tab. From Airflow's frame, no link could lead to a run or to the login.
    external_views = [{"name": "Nearkin", "href": page_url(), "destination": "nav"}]  # noqa: RUF012

    @classmethod
    def on_load(cls, *args: Any, **kwargs: Any) -> None:
        if os.environ.get("NEARKIN_PRELOAD", "").lower() in ("1", "true"):
            from nearkin_airflow.preload import preload

            preload()
