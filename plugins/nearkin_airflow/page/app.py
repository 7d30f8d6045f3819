"""The page's routes. Each needs Airflow's login, and a pipeline's needs the right to read its DAG's runs."""

from asyncio import gather
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from starlette.exceptions import HTTPException

from nearkin.errors import NearkinError
from nearkin_airflow.deployment import Deployment
from nearkin_airflow.page import groups, tabs
from nearkin_airflow.page.access import CHECK_ACCESS, NOT_LOADED, Visiting
from nearkin_airflow.page.address import TABS, Address, Addressed
from nearkin_airflow.page.calendar import Calendar
from nearkin_airflow.page.health import Notice, notices
from nearkin_airflow.page.responses import HEADERS, Link, PageError, error_page, render
from nearkin_airflow.page.results import Results
from nearkin_airflow.page.runs import Runs

# FastAPI's own documentation routes would bypass the login.
app = FastAPI(dependencies=[CHECK_ACCESS], docs_url=None, redoc_url=None, openapi_url=None)
for _kind in (PageError, RequestValidationError, HTTPException, NearkinError, OSError, Exception):
    app.add_exception_handler(_kind, error_page)


# Airflow is asked before a route takes a thread. Routes that held every thread would wait for its API for ever.
async def _all_runs(visit: Visiting) -> list[Runs]:
    return await gather(*(Runs.read(visit.api, deployment) for deployment in visit.deployments.values()))


async def _runs(visit: Visiting, address: Addressed) -> Runs:
    return await Runs.read(visit.api, visit.deployments[address.pipeline], address.experiment, address.day)


@app.get("/")
def all_pipelines(visit: Visiting, all_runs: Annotated[list[Runs], Depends(_all_runs)]) -> HTMLResponse:
    cards = list(map(_card, all_runs))
    cards += [{"name": name, "notices": [Notice("bad", "DAG not loaded", NOT_LOADED)]} for name in visit.not_loaded]
    return render("pipelines.html", pipelines=visit.deployments, cards=cards)


@app.get("/{dag_id}")
@app.get("/{dag_id}/{tab}")
def pipeline(visit: Visiting, address: Addressed, runs: Annotated[Runs, Depends(_runs)]) -> HTMLResponse:
    experiments = runs.deployment.experiments.names()
    results = _results(runs.deployment, address, experiments)
    result, damage = results.open(address.day)
    day = address.day or next(reversed(results.days), "")
    calendar = Calendar.around(address.day, results, runs)
    content, problem = None, ""
    try:
        content = result and tabs.content(results, result, address, calendar.span if calendar else [], experiments)
    except NearkinError as error:
        problem = str(error)
    return render(
        "pipeline.html",
        404 if address.day and not result and not damage else 200,
        pipelines=visit.deployments,
        tabs=TABS,
        address=address,
        results=results,
        result=result,
        damage=damage,
        day=day,
        before=max((other for other in results.days if other < day), default=None),
        after=min((other for other in results.days if other > day), default=None),
        notices=notices(results, runs, address),
        calendar=calendar,
        experiments=experiments,
        content=content,
        problem=problem,
    )


@app.get("/{dag_id}/plots/{name}")
def plot(visit: Visiting, address: Addressed, name: str) -> Response:
    deployment = visit.deployments[address.pipeline]
    result = _results(deployment, address, deployment.experiments.names()).open(address.day).result
    if result is None or name not in groups.plots(result):
        raise PageError(404, "There is no such plot", "Its result may have been replaced.", _start(address))
    with result.open_part(groups.PLOTS, name) as file:
        return Response(file.read(), media_type="image/png", headers=HEADERS)


def _card(runs: Runs) -> dict[str, Any]:
    """One pipeline that can't be read must not hide the others."""
    address, results = Address(runs.deployment.name), Results(runs.deployment)
    try:
        result = results.newest.result
        found = {
            "notices": notices(results, runs, address),
            "calendar": Calendar.around("", results, runs),
            "summary": result and results.summary(result.manifest),
        }
    except (NearkinError, OSError) as error:
        found = {"notices": [Notice("bad", "Unreadable", "Airflow can't read the results.", cause=str(error))]}
    return {"name": address.pipeline, "address": address, **found}


def _results(deployment: Deployment, address: Address, experiments: list[str]) -> Results:
    if address.experiment and address.experiment not in experiments:
        advice = "Its run may not have begun, or its folder is gone. The pipeline's page lists those that exist."
        raise PageError(404, "There is no such experiment", advice, _start(address))
    return Results(deployment, address.experiment)


def _start(address: Address) -> Link:
    return Link(f"Open {address.pipeline}", Address(address.pipeline).url())
