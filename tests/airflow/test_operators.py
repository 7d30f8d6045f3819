"""A DAG's tasks, run in this process on what Airflow would hand them."""

import csv
import shutil
from collections import defaultdict
from datetime import UTC, datetime
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from airflow.sdk import BaseNotifier, BaseXCom
from airflow.sdk.exceptions import AirflowFailException, AirflowRescheduleException, AirflowSkipException

from nearkin.app.config import Config
from nearkin.app.outputs import experiments_of
from nearkin_airflow.deployment import Deployment
from nearkin_airflow.operators import PlanOperator
from nearkin_airflow.purpose import PURPOSE_KEY, Purpose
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
[pipelines.nightly]
kind = "user_distances"
schedule = "0 2 * * *"
settings.input = "profiles"
[pipelines.shop]
kind = "item_recommendations"
settings.input = "orders.csv"
[notify]
notifier = "tests.airflow.test_operators.Recorder"
"""
SENT = []


class Recorder(BaseNotifier):
    template_fields = ("text",)

    def __init__(self, text):
        super().__init__()
        self.text = text

    def notify(self, context):
        SENT.append(self.text)


class Run:
    def __init__(self, root, name="near", run_type="manual", **conf):
        deployment = Deployment(name, Config.load(root / "nearkin.toml"))
        with deployment.dag(None) as self.dag:
            plan = PlanOperator(deployment=deployment)
            InputSensor(deployment=deployment) >> plan
            publish_after(stages_after(plan, deployment), deployment)
        self.stages = [stage.name for stage in deployment.pipeline.stages]
        self.xcom, self.events = defaultdict(dict), defaultdict(Mock)
        self.running = 1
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
            task_id=task,
            log_url=f"/log/{task}",
            get_dr_count=lambda dag_id, states: self.running,
            get_first_reschedule_date=lambda context: None,
            xcom_push=self.xcom[task].__setitem__,
            xcom_pull=lambda task_ids, key="return_value": self.xcom[task_ids].get(key),
        )
        return {"ti": instance, "dag": self.dag, "dag_run": self.dag_run, "outlet_events": self.events}

    def execute(self, *tasks):
        for task in tasks:
            self.xcom[task]["return_value"] = self.dag.get_task(task).execute(self.context(task))
        return self

    def publish(self):
        return self.execute("plan", *self.stages, "publish")


@pytest.fixture
def root(tmp_path):
    (tmp_path / "nearkin.toml").write_text(CONFIG)
    SENT.clear()
    return tmp_path


def users_in(file):
    with file.open() as lines:
        return len({user for _, *pair in list(csv.reader(lines))[1:] for user in pair})


@pytest.mark.parametrize("run_type", ["scheduled", "manual"])
def test_an_undated_result_is_guarded_however_it_was_started(root, run_type):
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
    with pytest.raises(AirflowFailException, match="withdr"):
        runs[1].execute("publish")
    runs[1].execute("export_daily")
    assert [file.name for file in root.glob("2026-*.csv")] == ["2026-03-01.csv"]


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
        ({"day": "2026-03-01", "input": "empty"}, "empty/dt=2026-03-01/_SUCCESS doesn't exist.*doesn't wait"),
        ({"day": "2026-03-01", "input": "profiles/{day}.csv"}, "2026-03-01.csv doesn't exist.*doesn't wait"),
        ({"day": "2026-03-01", "nearest": 0, "replace_result": True}, "nearest can't be 0"),
        ({"day": "2999-03-01"}, "is after today"),
        ({"day": "2025-03-01"}, "Its days run from 2026-03-01 to 2026-03-01"),
    ],
)
def test_a_mistake_fails_at_once_and_is_recorded_as_one(root, conf, cause):
    write_profiles(root / "profiles/dt=2026-03-01", 4)
    (root / "empty").mkdir()
    run = Run(root, **conf)
    with pytest.raises(AirflowFailException, match=cause):
        run.execute("wait_for_input")
    assert Purpose(**run.xcom["wait_for_input"][PURPOSE_KEY]) == Purpose("mistake")
    run.dag.on_failure_callback(run.context("wait_for_input"))
    assert SENT == []


def test_a_day_before_the_first_of_a_file_a_day_is_not_waited_for(root):
    (root / "nearkin.toml").write_text(CONFIG.replace('input = "profiles",', 'input = "daily/of-{day}.csv",'))
    (root / "daily").mkdir()
    (root / "daily/of-2026-03-01.csv").write_text("id,x\n1,1\n")
    with pytest.raises(AirflowRescheduleException):
        Run(root, day="2026-03-02").execute("wait_for_input")
    run = Run(root, day="2026-02-28")
    with pytest.raises(AirflowFailException, match="Its days run from 2026-03-01"):
        run.execute("wait_for_input")
    assert run.xcom["wait_for_input"][PURPOSE_KEY]["kind"] == "mistake"


def test_a_day_before_every_row_of_one_file_is_a_mistake_too(root):
    (root / "orders.csv").write_text("user,item,time\n1,2,2026-03-01 10:00\n2,2,2026-03-01 11:00\n")
    run = Run(root, "shop", day="2025-03-01")
    with pytest.raises(AirflowFailException, match="later than 2025-03-01"):
        run.execute("wait_for_input", "plan", "read_ratings")
    assert run.xcom["read_ratings"][PURPOSE_KEY]["kind"] == "mistake"
    run.dag.on_failure_callback(run.context("read_ratings"))
    assert SENT == []


def test_another_dags_bad_request_is_a_failure_that_is_told_of(root):
    run = Run(root, run_type="operator_triggered", day="2026-03-01", nearst=2)
    with pytest.raises(AirflowFailException):
        run.execute("wait_for_input")
    run.dag.on_failure_callback(run.context("wait_for_input"))
    assert [text.splitlines()[0] for text in SENT] == ["Nearkin: near for 2026-03-01 failed in wait_for_input"]


@pytest.mark.parametrize(
    ("name", "run_type", "running", "waits"),
    [
        ("nightly", "manual", 3, True),
        ("nightly", "manual", 4, False),
        ("nightly", "scheduled", 4, True),
        ("nightly", "backfill", 4, True),
        ("near", "manual", 4, True),
    ],
)
def test_a_triggered_run_never_waits_in_the_last_place_of_a_schedule(root, name, run_type, running, waits):
    run = Run(root, name, run_type, day="2026-03-01")
    run.running = running
    with pytest.raises(AirflowRescheduleException if waits else AirflowFailException):
        run.execute("wait_for_input")


def test_a_refusal_is_a_line_of_the_log_and_a_forced_night_is_flagged(root, monkeypatch):
    log = Mock()
    monkeypatch.setattr("nearkin_airflow.operators.PublishOperator.log", log)
    for day, users in (("2026-03-01", 120), ("2026-03-02", 10)):
        write_profiles(root / f"profiles/dt={day}", users)
    usual = Run(root, day="2026-03-01").publish()
    with pytest.raises(AirflowFailException) as refusal:
        Run(root, day="2026-03-02").publish()
    ((_, logged),) = [call.args for call in log.error.call_args_list]
    assert logged.split() == str(refusal.value).split() and max(map(len, logged.splitlines())) <= 56
    assert "--" not in f"{refusal.value} {refusal.value.__context__}"

    forced = Run(root, day="2026-03-02", force=True).publish()
    flags = forced.xcom["publish"]["flags"]
    assert usual.xcom["publish"]["flags"] == [] and "serves 10 users" in " ".join(flags)
    warnings = [" ".join(call.args[-1].split()) for call in log.warning.call_args_list]
    assert [line.removeprefix("Flagged: ") for line in warnings if line.startswith("Flagged: ")] == flags
    for run in (usual, forced):
        (callback,) = run.dag.get_task("publish").on_success_callback
        callback(run.context("publish"))
    assert [f"Nearkin: near for 2026-03-02 was published, but flagged\n{' '.join(flags)}\n/log/publish"] == SENT


@pytest.mark.parametrize(("conf", "count"), [({}, 1), ({"nearest": 2}, 0)])
def test_a_failure_is_told_of_though_its_task_has_left_the_dag(root, monkeypatch, conf, count):
    write_profiles(root / "profiles/dt=2026-03-01", 4)
    run = Run(root, day="2026-03-01", **conf).execute("plan")
    monkeypatch.setattr(BaseXCom, "get_one", lambda key, task_id, **_: run.xcom[task_id].get(key))
    run.dag.on_failure_callback({"dag": run.dag, "run_id": "run", "reason": "task_failure"})
    assert [text.splitlines()[::2] for text in SENT] == count * [
        ["Nearkin: near for 2026-03-01 failed", "http://localhost:8080/dags/near/runs/run"]
    ]


def test_an_experiment_is_recorded_and_its_tasks_link_to_it(root):
    write_profiles(root / "profiles/dt=2026-03-01", 4)
    tasks = "wait_for_input", "plan", "preparevectors", "preparevectors_committed"
    run = Run(root, day="2026-03-01", nearest=2).execute(*tasks)
    (name,) = [folder.name for folder in (root / "experiments/near").iterdir()]
    assert {Purpose(**run.xcom[task][PURPOSE_KEY]) for task in tasks[:2]} == {Purpose("experiment", "2026-03-01", name)}
    for task in map(run.dag.get_task, tasks):
        (link,) = task.operator_extra_links
        assert link.get_link(task, ti_key=None) == f"/nearkin/near?day=2026-03-01&experiment={name}"


def test_a_task_that_is_not_done_says_why(root, monkeypatch):
    def trouble(task, error, **conf):
        run = Run(root, day="2026-03-01", **conf)
        with pytest.raises(error):
            run.execute(task)
        return Trouble(**run.xcom[task][TROUBLE_KEY])

    waiting = f"Waiting for {root}/profiles/dt=2026-03-01/_SUCCESS"
    assert trouble("wait_for_input", AirflowRescheduleException) == Trouble("waiting", waiting)
    slip = trouble("wait_for_input", AirflowFailException, nearest=0)
    assert slip.kind == "failed" and "nearest can't be 0" in slip.message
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
