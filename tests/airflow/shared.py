"""The pipelines and data of the one running Airflow that tests share."""

import json
import os
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

from nearkin.app.samples.readers import write_readers
from sandbox.home import PROJECT
from tests.airflow.harness import Site
from tests.items.reference import write_rows

# Where it is about noon, so that no midnight passes during the tests.
NOON = ZoneInfo(f"Etc/GMT{datetime.now(UTC).hour - 12:+}")
TODAY = datetime.now(NOON).date()
PIPELINES = """
[pipelines.shop]
kind = "item_recommendations"
schedule = "0 0 * * *"
settings = { input = "ratings", window_days = 3, timezone = "Europe/Berlin", memory = "512M" }

[pipelines.films]
kind = "item_recommendations"
settings = { input = "views", day_pattern = "ds=%Y%m%d", ready = "exists" }

[pipelines.timeless]
kind = "item_recommendations"
schedule = "0 2 1 1 *"
settings.input = "{{ 7 * 7 }}.csv"
airflow = { retries = 1, retry_delay_minutes = 0 }

[pipelines.late]
kind = "item_recommendations"
settings.input = "never"
airflow = { wait_hours = 0.004, poke_seconds = 15, max_active_runs = 8 }

[pipelines.picked]
kind = "user_distances"
schedule = "0 2 * * *"
settings.input = "profiles"

[pipelines.near]
kind = "user_distances"
schedule = "0 0 * * *"
settings = { input = "people", nearest = 1, timezone = "NOON" }
export.to = "pairs-{day}.csv"
airflow = { poke_seconds = 10, retry_delay_minutes = 0 }

[pipelines.stored]
kind = "user_distances"
settings = { connection = "shop", table = "users" }
export = { connection = "shop", into = "pairs" }
airflow.retries = 0

[pipelines.browsed]
kind = "item_recommendations"
settings = { input = "ratings", catalogue = "catalogue.csv", window_days = 5, threads = 1 }

[pipelines.watched]
kind = "user_distances"
schedule = "0 0 * * *"
settings = { input = "members", nearest = 1, timezone = "NOON" }
airflow.poke_seconds = 10

[[notify]]
notifier = "airflow.providers.smtp.notifications.smtp.SmtpNotifier"
arguments.to = "team@example.com"

[[notify]]
notifier = "airflow.providers.smtp.notifications.smtp.SmtpNotifier"
arguments = { to = "buyers@example.com", html_content = "No new pairs for {{ nearkin.day }}." }
on = ["refused"]
""".replace("NOON", NOON.key)
BUNDLES = [
    {
        "name": folder.name,
        "classpath": "airflow.dag_processing.bundles.local.LocalDagBundle",
        "kwargs": {"path": str(folder)},
    }
    for folder in (PROJECT / "dags", PROJECT / "tests/airflow/consumers")
]
MARKUP = "<img src=x onerror=alert(1)>{{7*7}}"


def shared_site(folder, database, smtp_port):
    smtp = {"disable_ssl": True, "disable_tls": True, "from_email": "airflow@example.com"}
    site = Site(
        folder,
        PIPELINES,
        database,
        PYTHONPATH=os.pathsep.join([str(PROJECT), *filter(None, [os.environ.get("PYTHONPATH")])]),
        AIRFLOW__CORE__AUTH_MANAGER="tests.airflow.picky_auth.PickyAuthManager",
        AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS="admin:admin,guest:viewer",
        AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_CONFIG_LIST=json.dumps(BUNDLES),
        # Nothing here changes a DAG, and a test that needs a parse asks for one.
        AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL="3600",
        # Its stages then take turns only with each other.
        TMPDIR=str(folder),
        AIRFLOW_CONN_SHOP=json.dumps({"conn_type": "sqlite", "host": str(folder / "shop.db")}),
        AIRFLOW_CONN_SMTP_DEFAULT=json.dumps(
            {"conn_type": "smtp", "host": "127.0.0.1", "port": smtp_port, "extra": smtp}
        ),
    )
    write_readers(site.root, date(2026, 3, 31), readers=300, days=9)
    # Today's folder too, in case midnight passes before the scheduler looks.
    write_readers(site.root, datetime.now(ZoneInfo("Europe/Berlin")).date(), readers=300, days=3)
    write_rows(site.root / "views/ds=20260301/a.csv", [("ann", MARKUP), ("ann", "b"), (MARKUP, "b")])
    write_rows(site.root / "{{ 7 * 7 }}.csv", [(1, 2), (1, 3), (2, 2)])
    return site
