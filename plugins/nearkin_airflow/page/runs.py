"""A pipeline's recent runs, and what holds them up, as Airflow's REST API tells the visitor."""

from asyncio import gather
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Any, Self
from urllib.parse import quote

import httpx
from airflow.timetables.base import TimeRestriction
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel

from nearkin.errors import NearkinError
from nearkin_airflow.deployment import Deployment
from nearkin_airflow.links import airflow_url
from nearkin_airflow.purpose import PURPOSE_KEY, Purpose
from nearkin_airflow.request import day_of, read_request
from nearkin_airflow.timetable import NightlyTimetable
from nearkin_airflow.trouble import TROUBLE_KEY, Trouble

_RECENT = 50
# Asked for apart, so that neither a long backfill nor many experiments hide a nightly run.
_RUN_TYPES = ("scheduled",), ("backfill",), ("manual", "operator_triggered", "asset_triggered")
_HELD_UP = "failed", "up_for_retry", "up_for_reschedule"
"""The states of a task that explain its run's, the most telling first."""
_MOST_REMEMBERED = 10_000
_remembered: dict[tuple[str, str, datetime | None], Purpose | None] = {}
"""What finished runs recorded, by DAG, run and end. Airflow's API gives one XCom a request."""


class _DagRun(BaseModel):
    dag_run_id: str
    state: str
    run_type: str
    conf: dict[str, Any] | None
    partition_key: str | None
    logical_date: datetime | None
    run_after: datetime
    queued_at: datetime | None
    end_date: datetime | None


@dataclass(frozen=True)
class Obstacle:
    task: str
    state: str
    url: str
    trouble: Trouble | None
    """None if the task was killed, or the visitor may not read its XComs."""


@dataclass(frozen=True)
class Run:
    id: str
    url: str
    day: str
    """Empty if it has none."""
    state: str
    asked: datetime
    ended: datetime | None
    obstacle: Obstacle | None = None
    """Looked for only in the runs that a page describes."""


@dataclass(frozen=True)
class Runs:
    """Those of a pipeline itself, or of one experiment."""

    deployment: Deployment
    by_day: dict[str, Run]
    """The run of each day that was asked for last."""
    is_paused: bool
    is_broken: bool
    """Whether the DAG no longer loads."""

    @classmethod
    async def read(cls, api: httpx.AsyncClient, deployment: Deployment, experiment: str = "", day: str = "") -> Self:
        dag = f"dags/{deployment.name}"
        recent = httpx.QueryParams(limit=_RECENT, order_by="-run_after")
        about, *answers = await gather(
            api.get(dag), *(api.get(f"{dag}/dagRuns", params=recent.merge({"run_type": of})) for of in _RUN_TYPES)
        )
        listed = [_DagRun(**run) for answer in answers for run in answer.raise_for_status().json()["dag_runs"]]
        state = about.raise_for_status().json()
        purposes = [await _purpose(api, deployment, run) for run in listed]
        by_day = _by_day(deployment, experiment, zip(listed, purposes, strict=True))
        runs = cls(deployment, by_day, state["is_paused"], state["is_stale"] or state["has_import_errors"])
        for run in {runs.last, by_day.get(day) if day else None}:
            if run and run.state in ("failed", "running"):
                by_day[run.day] = replace(run, obstacle=await _obstacle(api, dag, run))
        return runs

    @cached_property
    def due_day(self) -> str:
        """That of the schedule's latest tick, or of the pipelines that it follows. Empty with no schedule."""
        config, name = self.deployment.config, self.deployment.name
        names = [name] if self.deployment.entry.schedule else config.upstream(name)
        return min(filter(None, (_due_day(Deployment(one, config)) for one in names)), default="")

    @property
    def last(self) -> Run | None:
        """On a schedule it is the newest day's, for a backfill that succeeds doesn't mend last night."""
        return max(self.by_day.values(), key=lambda run: (min(run.day, self.due_day), run.asked), default=None)


def _due_day(deployment: Deployment) -> str | None:
    if not (schedule := deployment.entry.schedule):
        return None
    tick = NightlyTimetable(schedule, deployment.timezone).next_dagrun_info_v2(
        last_dagrun_info=None, restriction=TimeRestriction(None, None, catchup=False)
    )
    return tick.partition_key if tick else None


def _by_day(
    deployment: Deployment, experiment: str, listed: Iterable[tuple[_DagRun, Purpose | None]]
) -> dict[str, Run]:
    runs = []
    for run, purpose in listed:
        # A mistyped request is its sender's concern, and says nothing of the pipeline.
        if purpose and purpose.kind != "mistake" and (purpose.experiment or "") == experiment:
            url, asked = airflow_url(f"dags/{deployment.name}/runs/{run.dag_run_id}"), run.queued_at or run.run_after
            runs.append(Run(run.dag_run_id, url, purpose.day or "", run.state, asked, run.end_date))
    return {run.day: run for run in sorted(runs, key=lambda run: run.asked)}


async def _purpose(api: httpx.AsyncClient, deployment: Deployment, run: _DagRun) -> Purpose | None:
    """None if there is no telling."""
    if run.run_type == "scheduled" and run.partition_key:
        return Purpose("own", run.partition_key)
    recorded = await _recorded(api, deployment.name, run) if run.state != "queued" else None
    return recorded or await run_in_threadpool(_unrecorded, deployment, run)


async def _recorded(api: httpx.AsyncClient, dag_id: str, run: _DagRun) -> Purpose | None:
    """By the task that recorded it last."""
    if (key := (dag_id, run.dag_run_id, run.end_date)) in _remembered:
        return _remembered[key]
    tasks = f"dags/{dag_id}/dagRuns/{quote(run.dag_run_id, safe='')}/taskInstances"
    found = await api.get(f"{tasks}/~/xcomEntries", params={"xcom_key": PURPOSE_KEY, "order_by": "-timestamp"})
    if not found.is_success:
        return None
    latest = found.json()["xcom_entries"][:1]
    purpose = Purpose.first_of([await _xcom(api, f"{tasks}/{one['task_id']}", PURPOSE_KEY) for one in latest])
    if run.end_date and (purpose or not latest):
        if len(_remembered) >= _MOST_REMEMBERED:
            _remembered.clear()
        _remembered[key] = purpose
    return purpose


def _unrecorded(deployment: Deployment, run: _DagRun) -> Purpose | None:
    """Only a run that is still to start will meet today's configuration. One that changes no setting needs none."""
    conf = run.conf or {}
    try:
        if run.state in ("queued", "running"):
            return read_request(deployment, deployment.config, run).purpose
        day = day_of(run, conf.get("day"), deployment.timezone, scheduled=deployment.is_nightly)
    except (NearkinError, OSError):
        return None
    return Purpose("own", day.isoformat() if day else None) if conf.keys() <= {"day"} else None


async def _xcom(api: httpx.AsyncClient, task: str, key: str) -> Any:
    """None if the task left none, or the visitor may not read it."""
    answer = await api.get(f"{task}/xcomEntries/{key}")
    return answer.json()["value"] if answer.is_success else None


async def _obstacle(api: httpx.AsyncClient, dag: str, run: Run) -> Obstacle | None:
    path = f"{dag}/dagRuns/{quote(run.id, safe='')}/taskInstances"
    answer = await api.get(path, params={"state": _HELD_UP})
    if not answer.is_success or not (tasks := answer.json()["task_instances"]):
        return None
    task = min(tasks, key=lambda task: _HELD_UP.index(task["state"]))
    value = await _xcom(api, f"{path}/{task['task_id']}", TROUBLE_KEY)
    # An XCom backend of the user's leaves a reference there.
    trouble = Trouble(value["kind"], value["message"]) if isinstance(value, dict) else None
    return Obstacle(task["task_id"], task["state"], f"{run.url}/tasks/{task['task_id']}", trouble)
