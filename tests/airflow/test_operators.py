"""A DAG's tasks, run in this process on what Airflow would hand them."""

import csv
import shutil
from collections import defaultdict
from datetime import UTC, datetime
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from airflow.sdk.exceptions import AirflowFailException, AirflowRescheduleException, AirflowSkipException

from nearkin.app.config import Config
from nearkin.app.outputs import experiments_of
from nearkin_airflow.deployment import Deployment
from nearkin_airflow.operators import PlanOperator
from nearkin_airflow.sensors import InputSensor
from nearkin_airflow.trouble import TROUBLE_KEY, Trouble
from nearkin_airflow.wiring import publish_after, stages_after
from tests.airflow.harness import write_profiles

CONFIG = """
root = "."
[pipelines.near]
kind = "user_distances"
settings = { input = "profiles", nearest = 1 }
export = [{ to = "all.csv" }, { name = "daily", to = "{day}.csv" }]
[pipelines.undated]
kind = "user_distances"
settings.input = "profiles"
"""


class Run:
    def __init__(self, root, name="near", run_type="manual", **conf):
        deployment = Deployment(name, Config.load(root / "nearkin.toml"))
        with deployment.dag(None) as self.dag:
            plan = PlanOperator(deployment=deployment)
            InputSensor(deployment=deployment) >> plan
            publish_after(stages_after(plan, deployment), deployment)
        self.stages = [stage.name for stage in deployment.pipeline.stages]
        self.xcom, self.events = defaultdict(dict), defaultdict(Mock)
        self.dag_run = SimpleNamespace(
            conf=conf,
            run_type=run_type,
            logical_date=None,
            run_after=datetime.now(UTC),
            partition_key=None,
            clear_number=0,
        )

    def context(self, task):
        instance = SimpleNamespace(
            run_id="run",
            get_first_reschedule_date=lambda context: None,
            xcom_push=self.xcom[task].__setitem__,
            xcom_pull=lambda task_ids, key="return_value": self.xcom[task_ids].get(key),
        )
        return {"ti": instance, "dag_run": self.dag_run, "outlet_events": self.events}

    def execute(self, *tasks):
        for task in tasks:
            self.xcom[task]["return_value"] = self.dag.get_task(task).execute(self.context(task))
        return self

    def publish(self):
        return self.execute("plan", *self.stages, "publish")


@pytest.fixture
def root(tmp_path):
    (tmp_path / "nearkin.toml").write_text(CONFIG)
    return tmp_path


def users_in(file):
    with file.open() as lines:
        return len({user for _, *pair in list(csv.reader(lines))[1:] for user in pair})


@pytest.mark.parametrize("run_type", ["scheduled", "asset_triggered"])
def test_an_undated_result_is_guarded_when_nobody_watches(root, run_type):
    write_profiles(root / "profiles", 120)
    Run(root, "undated", run_type).publish()
    write_profiles(root / "profiles", 10)
    with pytest.raises(AirflowFailException, match=r"serves 10 users.* 120: less than the min_users_share.*give force"):
        Run(root, "undated", run_type).publish()
    forced = Run(root, "undated", run_type, force=True).publish()
    (event,) = forced.events.values()
    assert event.extra["output"] == str(root / "results/undated")
    assert forced.xcom["publish"]["changes"]["users"] == {"before": 120, "now": 10}


def test_an_unscheduled_pipelines_event_has_no_key_so_that_plain_consumers_start(root):
    write_profiles(root / "profiles/dt=2026-03-01", 4)
    (event,) = Run(root, day="2026-03-01").publish().events.values()
    assert event.extra["day"] == "2026-03-01"
    event.add_partitions.assert_not_called()


def test_after_a_rollback_the_export_takes_the_withdrawn_rows_out(root, nearkin):
    runs = []
    for day, users in (("2026-03-01", 4), ("2026-03-02", 6)):
        write_profiles(root / f"profiles/dt={day}", users)
        runs.append(Run(root, day=day).publish().execute("export", "export_daily"))
    assert [users_in(root / f"{name}.csv") for name in ("all", "2026-03-01", "2026-03-02")] == [6, 4, 6]
    with pytest.raises(AirflowSkipException, match="belongs to the newest day, 2026-03-02"):
        runs[0].execute("export")
    nearkin("rollback", root / "results/near")
    runs[1].execute("export")
    assert users_in(root / "all.csv") == 4
    with pytest.raises(AirflowSkipException, match="2026-03-02 has been withdrawn"):
        runs[1].execute("export_daily")


def test_work_damaged_after_the_last_stage_is_rebuilt_for_publish(root):
    write_profiles(root / "profiles/dt=2026-03-01", 4)
    run = Run(root, day="2026-03-01")
    run.execute("plan", *run.stages)
    (part,) = root.glob("results/near/_work/pairwise_distance/*/distances/*.parquet")
    part.write_bytes(bytes(part.stat().st_size))
    run.execute("publish", "export")
    assert users_in(root / "all.csv") == 4


@pytest.mark.parametrize(
    ("conf", "cause"),
    [
        ({"day": "2026-03-01", "input": "profils"}, "profils doesn't exist. Did you mean profiles"),
        ({"day": "2026-03-01", "input": "profils/{day}.csv"}, "profils doesn't exist"),
        ({"day": "2999-03-01"}, "is after today"),
        ({"day": "2025-03-01"}, "Its days run from 2026-03-01 to 2026-03-01"),
    ],
)
def test_input_that_will_never_come_is_not_waited_for(root, conf, cause):
    write_profiles(root / "profiles/dt=2026-03-01", 4)
    with pytest.raises(AirflowFailException, match=cause):
        Run(root, **conf).execute("wait_for_input", "plan")


def test_a_task_that_is_not_done_says_why(root, monkeypatch):
    def trouble(task, error, **conf):
        run = Run(root, day="2026-03-01", **conf)
        with pytest.raises(error):
            run.execute(task)
        return Trouble(**run.xcom[task][TROUBLE_KEY])

    waiting = f"Waiting for {root}/profiles/dt=2026-03-01/_SUCCESS"
    assert trouble("wait_for_input", AirflowRescheduleException) == Trouble("waiting", waiting, "2026-03-01", False)
    assert trouble("wait_for_input", AirflowRescheduleException, nearest=2).is_experiment
    slip = trouble("wait_for_input", AirflowFailException, nearest=0)
    assert (slip.kind, slip.is_experiment) == ("failed", True) and "nearest can't be 0" in slip.message
    monkeypatch.setattr("nearkin.runs.plan.Plan.make", Mock(side_effect=RuntimeError("password=hunter2")))
    assert trouble("plan", RuntimeError).message == "RuntimeError. The task's log has the details."


def test_an_experiment_with_its_own_output_is_listed_and_linked(root):
    write_profiles(root / "profiles", 4)
    publish = Run(root, "undated", output="mine/trial").publish().dag.get_task("publish")
    experiments = publish.deployment.experiments
    (name,) = experiments.names()
    assert publish.results_url.endswith(f"/nearkin/undated?experiment={name}")
    assert str(experiments.output(name)) == str(root / "mine/trial")
    shutil.rmtree(root / "mine")
    assert experiments_of(publish.deployment.config, "undated") == []


def test_an_erasure_ends_a_run_under_way_and_reaches_later_experiments(root, nearkin):
    write_profiles(root / "profiles", 4)
    Run(root, "undated").publish()
    under_way = Run(root, "undated", nearest=2, replace_result=True).execute("plan")
    (root / "gone.txt").write_text("3\n")
    nearkin("erase", root / "results/undated", "--users", root / "gone.txt")
    with pytest.raises(AirflowFailException, match=r"erased|cleared"):
        under_way.execute("preparevectors")
    assert Run(root, "undated", nearest=2).publish().xcom["publish"]["changes"]["users"]["now"] == 3
