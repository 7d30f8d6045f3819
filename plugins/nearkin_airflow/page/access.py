"""What a visitor may see. Airflow's REST API decides: it is asked in process, with the visitor's own login."""

from asyncio import gather
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Annotated, Any

import httpx
from fastapi import Depends, Request
from fastapi.concurrency import run_in_threadpool

from nearkin.errors import InputError
from nearkin_airflow.deployment import Deployment
from nearkin_airflow.links import AIRFLOW_APP, airflow_url
from nearkin_airflow.page.responses import Link, PageError
from nearkin_airflow.site import load_config

NOT_LOADED = "Airflow hasn't loaded this pipeline's DAG. If it isn't new, look for an import error among the DAGs."


@dataclass(frozen=True)
class Visit:
    api: httpx.AsyncClient
    deployments: dict[str, Deployment]
    """The pipelines whose runs the visitor may read."""
    not_loaded: list[str]


def api_as_visitor(request: Request, airflow_app: Any) -> httpx.AsyncClient:
    """A client of Airflow's REST API, with the login of whoever sent the request."""
    return httpx.AsyncClient(
        transport=httpx.ASGITransport(airflow_app),
        base_url=f"{request.url.scheme}://{request.url.netloc}/api/v2",
        headers=[(name, value) for name, value in request.headers.raw if name in (b"authorization", b"cookie")],
    )


async def _visit(request: Request) -> AsyncIterator[Visit]:
    """Refuses whoever isn't logged in, or asks for a pipeline that they may not read."""
    async with api_as_visitor(request, request.scope[AIRFLOW_APP]) as api:
        _require_login(request, await api.get("dags?limit=1"))
        try:
            site = await run_in_threadpool(load_config)
        except InputError as error:
            advice = "Mend the file, and reload this page. The published results are untouched."
            raise PageError(503, "The configuration can't be read", advice, cause=str(error)) from None
        answers = await gather(*(api.get(f"dags/{name}/dagRuns?limit=1") for name in site.pipelines))
        statuses = {name: answer.status_code for name, answer in zip(site.pipelines, answers, strict=True)}
        if (asked := request.path_params.get("dag_id")) and statuses.get(asked) != 200:
            raise _refusal(asked, statuses.get(asked))
        readable = {name: Deployment(name, site) for name, status in statuses.items() if status == 200}
        yield Visit(api, readable, [name for name, status in statuses.items() if status == 404])


def _require_login(request: Request, answer: httpx.Response) -> None:
    if answer.status_code not in (401, 403):
        answer.raise_for_status()
        return
    here = f"{request.url.path}?{request.url.query}".removesuffix("?")
    cause = "You aren't signed in to Airflow, or your login has expired."
    if answer.status_code == 403:
        cause = "Airflow doesn't accept your login, or lets it read no DAG."
    link = Link("Sign in", airflow_url("api/v2/auth/login", next=here))
    raise PageError(answer.status_code, "Sign in to see results", f"{cause} Signing in brings you back here.", link)


def _refusal(name: str, status: int | None) -> PageError:
    if status is None:
        return PageError(404, "There is no such pipeline", f"nearkin.toml has no pipeline named {name}.")
    if status == 404:
        return PageError(404, "The DAG isn't loaded", NOT_LOADED, Link("Open the DAGs", airflow_url("dags")))
    advice = f"Ask Airflow's administrator for the right to read the runs of the DAG {name}."
    return PageError(status, "You may not see this pipeline", advice)


CHECK_ACCESS = Depends(_visit)
Visiting = Annotated[Visit, CHECK_ACCESS]
