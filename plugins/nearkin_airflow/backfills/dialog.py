"""Airflow's backfill dialog shows the trigger form, but sends it only if a box is ticked. This insists on the box."""

from typing import TYPE_CHECKING, Any
from urllib.parse import quote

if TYPE_CHECKING:
    from starlette.requests import Request

_TICK_THE_BOX = (
    "Tick “Override parameters on existing runs”, and run the backfill again. Without that, Airflow drops the settings "
    "in this form. If you changed none, the backfill computes the pipeline's own results."
)


class RequireForm:
    """Middleware of the API server. It leaves other DAGs alone, and clients other than browsers, which show no form."""

    def __init__(self, app: Any) -> None:
        self._app = app

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        creates_backfill = scope.get("method") == "POST" and scope["path"].endswith("/api/v2/backfills")
        if not (creates_backfill and b"origin" in dict(scope["headers"])):
            await self._app(scope, receive, send)
            return
        from starlette.requests import Request
        from starlette.responses import JSONResponse

        request = Request(scope, receive)
        unread = [{"type": "http.request", "body": await request.body()}]

        async def receive_again() -> Any:
            return unread.pop() if unread else await receive()

        answer = JSONResponse({"detail": _TICK_THE_BOX}, 400) if await _drops_the_form(request) else self._app
        await answer(scope, receive_again, send)


async def _drops_the_form(request: "Request") -> bool:
    from nearkin_airflow.form import REPLACE_RESULT
    from nearkin_airflow.page.access import api_as_visitor

    try:
        body = await request.json()
    except ValueError:
        return False
    match body:
        case {"dag_id": str(dag_id), "dag_run_conf": None}:
            async with api_as_visitor(request, request.app) as api:
                details = await api.get(f"dags/{quote(dag_id, safe='')}/details")
            return details.is_success and REPLACE_RESULT in (details.json().get("params") or {})
    return False
