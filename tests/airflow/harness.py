"""Real Airflow for tests: ``Site.run`` needs no server, and ``Live`` drives one through its REST API."""

import email.policy
import json
import shutil
import sqlite3
import time
from contextlib import closing
from dataclasses import dataclass

from sandbox.home import MIGRATED, AirflowHome
from sandbox.server import AirflowServer, free_port


@dataclass
class FinishedRun:
    succeeded: bool
    log: str
    xcom: dict
    """By task, then by key."""
    states: dict


class Site:
    def __init__(self, folder, pipelines, database=None, root=None, **overrides):
        self.root = root or folder / "data"
        config = folder / "nearkin.toml"
        config.write_text(f"root = {json.dumps(str(self.root))}\n{pipelines}")
        self.home = AirflowHome(folder / "airflow", config, free_port(), overrides)
        self.database = self.home.folder / "airflow.db"
        self.home.folder.mkdir()
        if database:
            with closing(sqlite3.connect(database)) as source, closing(sqlite3.connect(self.database)) as copy:
                source.backup(copy)
            shutil.copy(database.with_name(MIGRATED), self.home.folder)

    def run(self, dag_id, *arguments, **conf):
        finished = self.home.airflow("dags", "test", dag_id, *arguments, "--conf", json.dumps(conf))
        with closing(sqlite3.connect(self.database)) as database:
            newest = "(select run_id from dag_run order by id desc limit 1)"
            xcom = {}
            for task, key, value in database.execute(f"select task_id, key, value from xcom where run_id = {newest}"):
                xcom.setdefault(task, {})[key] = json.loads(value) if isinstance(value, str) else value
            states = dict(database.execute(f"select task_id, state from task_instance where run_id = {newest}"))
        return FinishedRun(finished.returncode == 0, finished.stdout, xcom, states)


class Live:
    def __init__(self, site):
        self.site = site
        self.server = AirflowServer(site.home)

    def __enter__(self):
        self.server.start()
        self.client = self.server.client()
        return self

    def __exit__(self, *_):
        self.server.stop()

    def call(self, method, path, **body):
        assert self.server.is_whole(), f"A part of Airflow has died: see the logs in {self.site.home.folder}"
        # On SQLite, Airflow's audit log can lose the lock to another request. It is written before the call acts.
        for _ in range(3):
            response = self.client.request(method, f"/api/v2/{path}", json=body if method != "GET" else None)
            if not (response.is_server_error and "Database error" in response.text):
                break
        assert response.is_success, response.text
        return response.json() if response.content else None

    def unpause(self, dag_id):
        self.call("PATCH", f"dags/{dag_id}", is_paused=False)

    def trigger(self, dag_id, **conf):
        return self.call("POST", f"dags/{dag_id}/dagRuns", logical_date=None, conf=conf)["dag_run_id"]

    def runs(self, dag_id, run_type=None):
        runs = self.call("GET", f"dags/{dag_id}/dagRuns?limit=100")["dag_runs"]
        return [run for run in runs if run_type in (None, run["run_type"])]

    def finish(self, dag_id, run_id, state="success"):
        def ended():
            run = self.call("GET", f"dags/{dag_id}/dagRuns/{run_id}")
            return run if run["state"] in ("success", "failed") else None

        run = wait_for(ended)
        failed = [task for task, details in self.tasks(dag_id, run_id).items() if details["state"] == "failed"]
        assert run["state"] == state, [self.log(dag_id, run_id, task) for task in failed]
        return run

    def tasks(self, dag_id, run_id):
        tasks = self.call("GET", f"dags/{dag_id}/dagRuns/{run_id}/taskInstances?limit=100")["task_instances"]
        return {task["task_id"]: task for task in tasks}

    def xcom(self, dag_id, run_id, task, key="return_value"):
        return self.call("GET", f"dags/{dag_id}/dagRuns/{run_id}/taskInstances/{task}/xcomEntries/{key}")["value"]

    def log(self, dag_id, run_id, task):
        folder = self.site.home.folder / f"logs/dag_id={dag_id}/run_id={run_id}/task_id={task}"
        return "".join(file.read_text() for file in sorted(folder.iterdir()))


class Mailbox:
    """A handler for aiosmtpd."""

    def __init__(self, port):
        self.port, self.mails = port, []

    async def handle_DATA(self, server, session, envelope):
        self.mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    def titled(self, start):
        return [mail for mail in self.mails if mail["Subject"].startswith(start)]

    def wait_for(self, start, count=1):
        wait_for(lambda: len(self.titled(start)) >= count, 180)
        return self.titled(start)


def wait_for(look, seconds=600):
    deadline = time.monotonic() + seconds
    while not (seen := look()):
        assert time.monotonic() < deadline, "Airflow never got there"
        time.sleep(1)
    return seen


def write_profiles(folder, users):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "profiles.csv").write_text("id,x\n" + "".join(f"{user},{user * user}\n" for user in range(users)))
    (folder / "_SUCCESS").touch()
