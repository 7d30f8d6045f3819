"""The sample's item pipeline under the Airflow of ``make up``, beside a DAG of empty tasks and the command."""

import json
import re
import shutil
import time
from contextlib import suppress
from datetime import date
from pathlib import Path
from statistics import median
from typing import NamedTuple

import httpx
import psutil

from benchmarks.measure import NEARKIN, SCRATCH, Contender, race, require
from nearkin.app.samples.readers import write_readers
from sandbox.home import PROJECT, AirflowHome
from sandbox.server import AirflowServer, free_port

_PIPELINE, _DAY = "item_recommendations", "2026-03-31"
# Airflow's EmptyOperator never reaches a worker.
_EMPTY_DAG = """
from airflow.sdk import DAG, BaseOperator

class Empty(BaseOperator):
    def execute(self, context):
        pass

shape = {shape!r}
with DAG("empty", is_paused_upon_creation=False):
    tasks = {{name: Empty(task_id=name) for name in shape}}
    for name, later in shape.items():
        tasks[name] >> [tasks[other] for other in later]
"""


class _Cost(NamedTuple):
    seconds: float
    cpu_seconds: float


def main(repeats: int) -> None:
    folder = SCRATCH / "dag"
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "empty").mkdir(parents=True)
    config, output = folder / "nearkin.toml", folder / "var/data/results" / _PIPELINE
    # With its schedule, the DAG would start a nightly run beside the timed one.
    config.write_text(re.sub("(?m)^schedule = .*", "", (PROJECT / "nearkin.toml").read_text()))
    write_readers(folder / "var/data", date.fromisoformat(_DAY))
    chosen = ["--config", config, "--pipeline", _PIPELINE, "--day", _DAY]
    command = Contender("the command", [NEARKIN, "recommend", *chosen], output)
    measured = race([command], repeats)[command.name]
    by_command = _Cost(measured.seconds, measured.cpu_seconds)

    home = AirflowHome(folder / "airflow", config, free_port(), _with_bundle(folder / "empty"))
    print("\n### The sample as a DAG\n")
    print("| preload | seconds | the DAG | empty tasks | the command | DAG ÷ (empty + command) |")
    print("|---|---|--:|--:|--:|--:|")
    for title, preload in (("on", True), ("off", False)):
        server = AirflowServer(home, preload)
        server.start()
        try:
            client = _ready(server, folder / "empty/empty.py")
            rounds = []
            for _ in range(repeats):
                shutil.rmtree(output)
                rounds.append((_run(server, client, _PIPELINE), _run(server, client, "empty")))
        finally:
            server.stop()
        for place, clock in enumerate(("wall", "CPU")):
            ours, empty = (median(cost[place] for cost in costs) for costs in zip(*rounds, strict=True))
            alone = by_command[place]
            ratio = ours / (empty + alone)
            print(f"| {title} | {clock} | {ours:.1f} | {empty:.1f} | {alone:.1f} | {ratio:.2f}× |", flush=True)


def _ready(server: AirflowServer, empty_dag: Path) -> httpx.Client:
    client = server.client()
    server.wait_for_dags({_PIPELINE})
    tasks = client.get(f"/api/v2/dags/{_PIPELINE}/tasks").raise_for_status().json()["tasks"]
    empty_dag.write_text(_EMPTY_DAG.format(shape={task["task_id"]: task["downstream_task_ids"] for task in tasks}))
    server.wait_for_dags({"empty"})
    client.patch(f"/api/v2/dags/{_PIPELINE}", json={"is_paused": False}).raise_for_status()
    return client


def _with_bundle(folder: Path) -> dict[str, str]:
    local = "airflow.dag_processing.bundles.local.LocalDagBundle"
    bundles = [
        {"name": "dags", "classpath": local, "kwargs": {}},
        {"name": "empty", "classpath": local, "kwargs": {"path": str(folder), "refresh_interval": 5}},
    ]
    return {"AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_CONFIG_LIST": json.dumps(bundles)}


def _run(server: AirflowServer, client: httpx.Client, dag_id: str) -> _Cost:
    runs, before = f"/api/v2/dags/{dag_id}/dagRuns", _cpu_seconds(server)
    run = client.post(runs, json={"logical_date": None, "conf": {"day": _DAY}}).raise_for_status().json()
    while not run["end_date"]:
        time.sleep(2)
        run = client.get(f"{runs}/{run['dag_run_id']}").raise_for_status().json()
    require(run["state"] == "success", f"a run of {dag_id} failed")
    return _Cost(run["duration"], _cpu_seconds(server) - before)


def _cpu_seconds(server: AirflowServer) -> float:
    """Of all of Airflow's processes, with the tasks that have ended."""
    total = 0.0
    for leader in server.processes():
        for process in (leader, *leader.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                times = process.cpu_times()
                total += times.user + times.system + times.children_user + times.children_system
    return total
