"""An Airflow home with its own SQLite database, and this checkout's DAGs."""

import os
import secrets
import shlex
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

from nearkin.errors import NearkinError

PROJECT = Path(__file__).parents[1]
MIGRATED = "migrated-for"
_OWN_VARIABLES = ("AIRFLOW", "NEARKIN")


@dataclass(frozen=True)
class AirflowHome:
    folder: Path
    config: Path
    port: int = 8080
    overrides: Mapping[str, str] = field(default_factory=dict)
    programs: Path = Path(sys.executable).parent

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    @property
    def environment(self) -> dict[str, str]:
        # The user's own Airflow settings must not reach in: they may name a production database.
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(_OWN_VARIABLES)}
        return inherited | {
            "PATH": f"{self.programs}{os.pathsep}{os.environ.get('PATH', '')}",
            "NEARKIN_CONFIG": str(self.config),
            "AIRFLOW_HOME": str(self.folder),
            "AIRFLOW__CORE__DAGS_FOLDER": str(PROJECT / "dags"),
            "AIRFLOW__CORE__PLUGINS_FOLDER": str(PROJECT / "plugins"),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
            "AIRFLOW__CORE__PARALLELISM": "4",
            "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"{self.url}/execution/",
            # A run is a chain of some thirty short tasks, and each waits for the scheduler to wake.
            "AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "0.25",
            # So a task that was running at make down starts again soon after make up.
            "AIRFLOW__SCHEDULER__ORPHANED_TASKS_CHECK_INTERVAL": "30",
            # By default a task gives the API server five seconds, and on a busy machine loses a try.
            "AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT": "120",
            "AIRFLOW__API__HOST": "127.0.0.1",
            "AIRFLOW__API__PORT": str(self.port),
            "AIRFLOW__API__BASE_URL": self.url,
            "AIRFLOW__API_AUTH__JWT_SECRET": self._secret(),
            "AIRFLOW__LOGGING__COLORED_CONSOLE_LOG": "false",
            **self.overrides,
        }

    def airflow(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        """Its log and its errors both come back as ``stdout``."""
        command = [str(self.programs / "airflow"), *arguments]
        return subprocess.run(
            command, env=self.environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )

    def write_shell_script(self) -> Path:
        """For a shell to source, so that its ``airflow`` command reaches this Airflow."""
        ours = {name: value for name, value in self.environment.items() if name.startswith((*_OWN_VARIABLES, "PATH"))}
        script = self.folder / "env.sh"
        script.write_text("".join(f"export {name}={shlex.quote(value)}\n" for name, value in ours.items()))
        return script

    def migrate(self) -> None:
        mark, airflow = self.folder / MIGRATED, version("apache-airflow-core")
        if (self.folder / "airflow.db").exists() and mark.exists() and mark.read_text() == airflow:
            return
        if (migration := self.airflow("db", "migrate")).returncode:
            raise NearkinError(f"Airflow couldn't set up its database:\n{migration.stdout}")
        mark.write_text(airflow)

    def _secret(self) -> str:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        file = self.folder / "jwt-secret"
        if not file.exists():
            file.write_text(secrets.token_hex(64))
        return file.read_text()
