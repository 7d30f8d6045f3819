"""What Airflow loads through the distribution's ``airflow.plugins`` entry point."""

import json
import os
from typing import Any

from airflow.plugins_manager import AirflowPlugin

from nearkin_airflow.backfills import listener
from nearkin_airflow.backfills.dialog import RequireForm
from nearkin_airflow.links import AIRFLOW_APP, PAGE_PREFIX, airflow_url, page_url
from nearkin_airflow.timetable import NightlyTimetable

_MENU_PREFIX = f"{PAGE_PREFIX}-menu"


class LazyPage:
    """Every Airflow process loads plugins, but only the API server should pay for importing the page."""

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        from nearkin_airflow.page.app import app

        await app(scope | {AIRFLOW_APP: scope["app"]}, receive, send)


async def menu_script(scope: Any, receive: Any, send: Any) -> None:
    """What Airflow's menu shows for Nearkin: a component that leaves for the page."""
    from starlette.responses import Response

    script = f"globalThis.AirflowPlugin = () => {{ location.replace({json.dumps(page_url())}); return null; }};"
    await Response(script, media_type="text/javascript")(scope, receive, send)


class NearkinPlugin(AirflowPlugin):
    name = "nearkin"
    timetables = [NightlyTimetable]  # noqa: RUF012
    listeners = [listener]  # noqa: RUF012
    fastapi_root_middlewares = [{"name": "Nearkin's backfills", "middleware": RequireForm}]  # noqa: RUF012
    fastapi_apps = [  # noqa: RUF012
        {"name": "Nearkin", "app": LazyPage(), "url_prefix": PAGE_PREFIX},
        {"name": "Nearkin's menu entry", "app": menu_script, "url_prefix": _MENU_PREFIX},
    ]
    # An external view won't do. In Airflow's frame no link can lead to a run or to the login, and without the frame
    # Airflow 3.3 draws a button that does nothing.
    react_apps = [  # noqa: RUF012
        {"name": "Nearkin", "bundle_url": airflow_url(f"{_MENU_PREFIX}/open.js"), "url_route": "nearkin"}
    ]

    @classmethod
    def on_load(cls, *args: Any, **kwargs: Any) -> None:
        if os.environ.get("NEARKIN_PRELOAD", "").lower() in ("1", "true"):
            from nearkin_airflow.preload import preload

            preload()
