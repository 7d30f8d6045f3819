"""``make up`` and ``make down``: a running Airflow with the project's pipelines and sample data."""

import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

from nearkin.app.config import Config
from nearkin.app.samples.readers import write_readers
from nearkin.errors import NearkinError
from nearkin.results.output import Output
from sandbox.home import PROJECT, AirflowHome
from sandbox.server import AirflowServer

_HOME = PROJECT / "var/airflow"
_CONFIG = PROJECT / "nearkin.toml"
_FIRST = "item_recommendations"


def up(port: int) -> None:
    server = AirflowServer(AirflowHome(_HOME, _CONFIG, port))
    if server.processes():
        raise NearkinError("Airflow is already running. make down stops it.")
    config = Config.load(_CONFIG)
    yesterday = datetime.now(UTC).date() - timedelta(1)
    with ExitStack() as meanwhile:
        # Sample days must never mix with a user's own data, so another root gets none.
        if Path(config.root) == PROJECT / "var/data":
            write_readers(Path(config.root), yesterday)
            print(f"Sample data up to {yesterday} is in {config.root}.")
            if _FIRST in config.pipelines and not _has_result(config):
                meanwhile.enter_context(_first_result(server.home, yesterday - timedelta(1)))
        print("Starting Airflow...", flush=True)
        server.start()
        server.wait_for_dags(set(config.pipelines))
    print(
        f"\nAirflow is at {server.home.url}\n  user: admin\n  password: {server.password()}\n\n"
        "Switch a DAG on to compute yesterday, or trigger or backfill it. Results are under Nearkin in the menu.\n"
        f"To use the commands airflow and nearkin from a shell:  . {server.home.write_shell_script()}\n"
        "make down stops Airflow."
    )


def _has_result(config: Config) -> bool:
    return bool(Output(config.locate(config.under_root(config.values(_FIRST)["output"]))).days())


@contextmanager
def _first_result(home: AirflowHome, day: date) -> Iterator[None]:
    """Gives the page something to show, and compiles the kernels that the DAG's first run would wait for."""
    print(f"Computing {_FIRST} for {day}, which compiles its kernels...")
    command = ["recommend", "--config", str(_CONFIG), "--pipeline", _FIRST, "--day", day.isoformat()]
    file = home.folder / "first-result.log"
    environment = home.environment
    with (
        file.open("w") as log,
        subprocess.Popen([home.programs / "nearkin", *command], env=environment, stdout=log, stderr=log) as process,
    ):
        yield
    if process.returncode:
        print(f"That failed: see {file}.")


def down() -> None:
    server = AirflowServer(AirflowHome(_HOME, _CONFIG))
    print("Stopping Airflow." if server.processes() else "Airflow isn't running.", flush=True)
    server.stop()
