"""``make up`` and ``make down``: a running Airflow with the project's pipelines and sample data."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from nearkin.app.config import Config
from nearkin.app.samples.readers import write_readers
from nearkin.errors import NearkinError
from sandbox.home import PROJECT, AirflowHome
from sandbox.server import AirflowServer

_HOME = PROJECT / "var/airflow"
_CONFIG = PROJECT / "nearkin.toml"


def up(port: int) -> None:
    server = AirflowServer(AirflowHome(_HOME, _CONFIG, port))
    if server.processes():
        raise NearkinError("Airflow is already running. make down stops it.")
    config = Config.load(_CONFIG)
    yesterday = datetime.now(UTC).date() - timedelta(1)
    # Sample days must never mix with a user's own data, so another root gets none.
    if Path(config.root) == PROJECT / "var/data":
        write_readers(Path(config.root), yesterday)
        print(f"Sample data up to {yesterday} is in {config.root}.")
    print("Starting Airflow...", flush=True)
    server.start()
    server.wait_for_dags(set(config.pipelines))
    print(
        f"\nAirflow is at {server.home.url}\n  user: admin\n  password: {server.password()}\n\n"
        "Switch a DAG on to compute yesterday, or trigger or backfill it. Results are under Nearkin in the menu.\n"
        f"To use the commands airflow and nearkin from a shell:  . {server.home.write_shell_script()}\n"
        "make down stops Airflow."
    )


def down() -> None:
    server = AirflowServer(AirflowHome(_HOME, _CONFIG))
    print("Stopping Airflow." if server.processes() else "Airflow isn't running.", flush=True)
    server.stop()
