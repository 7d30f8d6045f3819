"""Starts and stops Airflow's scheduler, DAG processor and API server, all on loopback."""

import json
import os
import signal
import socket
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil

from nearkin.errors import NearkinError
from sandbox.home import AirflowHome

_START_SECONDS = 240
_STOP_SECONDS = 20


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@dataclass(frozen=True)
class AirflowServer:
    home: AirflowHome
    preload: bool = True

    def start(self) -> None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", self.home.port)) == 0:
                raise NearkinError(f"Port {self.home.port} is taken. Choose another, as in make up PORT=8090.")
        self.home.migrate()
        self._record.unlink(missing_ok=True)
        try:
            self._launch("api-server")
            self._launch("dag-processor")
            # A task that starts before the API server answers would lose a try.
            self._wait_until_healthy("dag_processor")
            # Its log server would listen on every interface. With local tasks, the API server reads the files itself.
            self._launch("scheduler", "--skip-serve-logs")
            # The API server builds the tasks' routes when it is first asked for one, and meanwhile answers nobody.
            httpx.get(f"{self.home.url}/execution/health", timeout=_START_SECONDS, trust_env=False)
            self._wait_until_healthy("scheduler")
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        leaders = self.processes()
        everyone = [process for leader in leaders for process in (leader, *leader.children(recursive=True))]
        for leader in leaders:
            os.killpg(leader.pid, signal.SIGTERM)
        for process in psutil.wait_procs(everyone, _STOP_SECONDS)[1]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._record.unlink(missing_ok=True)

    def processes(self) -> list[psutil.Process]:
        """Those still running. A process id may have been reused, so the start time must match too."""
        alive = []
        for pid, started in self._started():
            with suppress(psutil.NoSuchProcess):
                process = psutil.Process(pid)
                if abs(process.create_time() - started) < 2 and process.status() != psutil.STATUS_ZOMBIE:
                    alive.append(process)
        return alive

    def is_whole(self) -> bool:
        return len(self.processes()) == len(self._started())

    def password(self, user: str = "admin") -> str:
        generated = self.home.folder / "simple_auth_manager_passwords.json.generated"
        return str(json.loads(generated.read_text())[user])

    def client(self, user: str = "admin") -> httpx.Client:
        client = httpx.Client(base_url=self.home.url, timeout=60, trust_env=False)
        login = client.post("/auth/token", json={"username": user, "password": self.password(user)})
        client.headers["Authorization"] = f"Bearer {login.raise_for_status().json()['access_token']}"
        return client

    def wait_for_dags(self, names: set[str]) -> None:
        deadline = time.monotonic() + _START_SECONDS
        client = self.client()
        while not names <= {dag["dag_id"] for dag in client.get("/api/v2/dags").json()["dags"]}:
            errors = client.get("/api/v2/importErrors").json()["import_errors"]
            if errors or time.monotonic() > deadline:
                raise NearkinError(f"The DAGs didn't load. {errors[0]['stack_trace'] if errors else ''}")
            time.sleep(1)

    def _launch(self, component: str, *options: str) -> None:
        with (self.home.folder / f"{component}.log").open("a") as log:
            process = subprocess.Popen(
                [self.home.programs / "airflow", component, *options],
                env=self._environment(component),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._record.write_text(
            json.dumps([*self._started(), (process.pid, psutil.Process(process.pid).create_time())])
        )

    @property
    def _record(self) -> Path:
        return self.home.folder / "processes.json"

    def _started(self) -> list[tuple[int, float]]:
        return json.loads(self._record.read_text()) if self._record.exists() else []

    def _environment(self, component: str) -> dict[str, str]:
        environment = self.home.environment
        if component == "scheduler" and self.preload:
            environment["NEARKIN_PRELOAD"] = "true"
        # Two requests can lock each other out of SQLite until one gives up, after five seconds. The other components
        # must wait for longer than that, or they die.
        if component != "api-server":
            environment["AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"] = f"sqlite:///{self.home.folder}/airflow.db?timeout=120"
        return environment

    def _wait_until_healthy(self, component: str) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while self.is_whole() and time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                health = httpx.get(f"{self.home.url}/api/v2/monitor/health", trust_env=False).json()
                if health[component]["status"] == "healthy":
                    return
            time.sleep(0.5)
        raise NearkinError(f"Airflow didn't start. Its logs are in {self.home.folder}.")
