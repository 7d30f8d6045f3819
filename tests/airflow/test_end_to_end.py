"""One pipeline under its own Airflow, through backfills, exports, notices and the page.

``make test-airflow-3.4`` runs this file under the other release of Airflow, so it touches all that Nearkin asks of one.
"""

import json
from datetime import timedelta

import pytest

from tests.airflow.harness import Live, wait_for, write_profiles
from tests.airflow.page_visits import Page
from tests.airflow.shared import NOON, TODAY

PIPELINES = """
[pipelines.nightly]
kind = "user_distances"
schedule = "0 0 * * *"
settings = { input = "people", nearest = 1, timezone = "NOON" }
export.to = "pairs.csv"
airflow = { poke_seconds = 10, max_active_runs = 1 }
[notify]
notifier = "airflow.providers.smtp.notifications.smtp.SmtpNotifier"
arguments.to = "team@example.com"
""".replace("NOON", NOON.key)
EARLIER, BEFORE, DUE = (str(TODAY - timedelta(days)) for days in (3, 2, 1))


@pytest.fixture
def airflow(make_site, mailbox):
    smtp = {"disable_ssl": True, "disable_tls": True, "from_email": "airflow@example.com"}
    connection = {"conn_type": "smtp", "host": "127.0.0.1", "port": mailbox.port, "extra": smtp}
    with Live(make_site(PIPELINES, AIRFLOW_CONN_SMTP_DEFAULT=json.dumps(connection))) as live:
        live.server.wait_for_dags({"nightly"})
        yield live


def test_a_refused_night_is_forced_and_rolled_back(airflow, mailbox, nearkin):
    root = airflow.site.root

    def page():
        return Page(airflow.client.get("/nearkin/nightly"))

    def exported_users():
        return len({user for line in (root / "pairs.csv").read_text().splitlines()[1:] for user in line.split(",")[1:]})

    def backfill(conf, **headers):
        day = f"{BEFORE}T00:00:00Z"
        wait_for(
            lambda: all(one["completed_at"] for one in airflow.call("GET", "backfills?dag_id=nightly")["backfills"])
        )
        body = {"dag_id": "nightly", "from_date": day, "to_date": day, "dag_run_conf": conf}
        return airflow.client.post("/api/v2/backfills", json=body, headers=headers)

    for day, users in ((EARLIER, 120), (BEFORE, 121), (DUE, 10)):
        write_profiles(root / f"people/dt={day}", users)
    nearkin("distances", "--config", airflow.site.home.config, "--pipeline", "nightly", "--day", EARLIER)

    # A browser's backfill must bring its form.
    assert "Override parameters" in backfill(None, origin=airflow.site.home.url).json()["detail"]
    assert backfill({"nearest": 2}, origin=airflow.site.home.url).is_success
    airflow.unpause("nightly")
    (experiment,) = airflow.runs("nightly", "backfill")
    airflow.finish("nightly", experiment["dag_run_id"])
    (night,) = wait_for(lambda: airflow.runs("nightly", "scheduled"))
    airflow.finish("nightly", night["dag_run_id"], "failed")
    assert "serves 10 users" in mailbox.wait_for(f"Nearkin: nightly for {DUE} was refused")[0].get_body().get_content()

    # Neither the experiment nor a mistake says anything of the pipeline.
    mistake = airflow.trigger("nightly", day="2999-01-01")
    airflow.finish("nightly", mistake, "failed")
    assert page().badges() == ["2 days behind", "Refused"]
    assert page().calendar() == {EARLIER: "published", BEFORE: "missing", DUE: "failed"}

    # The experiment hasn't done its day.
    assert backfill(None).is_success
    (own,) = [run for run in airflow.runs("nightly", "backfill") if run["dag_run_id"] != experiment["dag_run_id"]]
    airflow.finish("nightly", own["dag_run_id"])
    assert exported_users() == 121

    forced = airflow.trigger("nightly", day=DUE, force=True)
    airflow.finish("nightly", forced)
    (mail,) = mailbox.wait_for(f"Nearkin: nightly for {DUE} was published, but flagged")
    assert "serves 10 users" in mail.get_body().get_content()
    assert exported_users() == 10 and page().badges() == ["Fresh", "Flagged", "Succeeded"]
    links = airflow.call("GET", f"dags/nightly/dagRuns/{forced}/taskInstances/wait_for_input/links")["extra_links"]
    assert links == {"Nearkin results": f"/nearkin/nightly?day={DUE}"}

    nearkin("rollback", root / "results/nightly")
    clearing = {"dry_run": False, "only_failed": False}
    airflow.call("POST", "dags/nightly/clearTaskInstances", dag_run_id=forced, task_ids=["export"], **clearing)
    airflow.finish("nightly", forced)
    assert exported_users() == 121 and page().badges() == ["Withdrawn"]
    assert len(mailbox.titled("Nearkin: nightly")) == 2

    # It would wait in the only place that the next night could have.
    waiting = airflow.trigger("nightly", day=str(TODAY))
    airflow.finish("nightly", waiting, "failed")
    assert "no room left" in airflow.xcom("nightly", waiting, "wait_for_input", "trouble")["message"]
