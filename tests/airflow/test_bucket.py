"""A DAG whose root is a bucket, reached through an Airflow connection."""

import json
import tempfile

import pytest
from airflow.sdk.exceptions import AirflowFailException

from nearkin.errors import InputError
from nearkin_airflow.hooks.connections import bucket_login
from nearkin_airflow.site import load_config
from sandbox.bucket import SECRET
from tests.airflow.page_visits import Visitor
from tests.airflow.test_operators import Run
from tests.runs.outputs import DAYS, snapshot

pytest_plugins = ["tests.buckets"]

PIPELINES = """
bucket.connection = "store"
[pipelines.near]
kind = "user_distances"
settings.input = "profiles"
export.to = "pairs.csv"
airflow.retries = 0
[pipelines.books]
kind = "item_recommendations"
settings.catalogue = "titles.csv"
settings.input = "ratings"
"""
PAIRS = b"distance,id1,id2\n5.0,1,2\n"


def connection(endpoint, key="writer"):
    extra = {"endpoint_url": endpoint, "region_name": "us-east-1"}
    return json.dumps({"conn_type": "aws", "login": key, "password": SECRET, "extra": extra})


def upload_day(bucket):
    (bucket / f"profiles/dt={DAYS[0]}/users.csv").write_bytes(b"id,x,y\n1,0,0\n2,3,4\n")
    (bucket / f"profiles/dt={DAYS[0]}/_SUCCESS").write_bytes(b"")


def test_a_run_needs_only_the_connection_and_keeps_its_secret_nowhere(make_site, bucket, s3_endpoint):
    upload_day(bucket)
    variables = {"AIRFLOW_CONN_STORE": connection(s3_endpoint), "AWS_ACCESS_KEY_ID": "stranger"}
    run = make_site(PIPELINES, root=bucket, **variables).run("near", day=DAYS[0])
    assert run.succeeded, run.log
    assert set(run.states.values()) == {"success"} and "preparevectors_committed" in run.states
    assert (bucket / "pairs.csv").read_bytes() == PAIRS
    assert SECRET not in run.log + json.dumps(run.xcom) + repr(snapshot(bucket))


@pytest.fixture
def site(bucket, s3_endpoint, tmp_path, monkeypatch):
    (tmp_path / "nearkin.toml").write_text(f'root = "{bucket}"\n{PIPELINES}')
    monkeypatch.setenv("NEARKIN_CONFIG", str(tmp_path / "nearkin.toml"))
    monkeypatch.setenv("AIRFLOW_CONN_STORE", connection(s3_endpoint))
    monkeypatch.setattr("tests.airflow.test_operators.Config", type(load_config()))
    return tmp_path


def test_each_task_has_an_empty_folder_of_its_own(site, bucket, monkeypatch):
    run = Run(site, day=DAYS[0])
    sensor = run.dag.get_task("wait_for_input")
    assert not sensor.poke(run.context("wait_for_input"))
    upload_day(bucket)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "stranger")
    assert sensor.poke(run.context("wait_for_input"))
    for task in ["plan", *run.stages, "publish", "export"]:
        (folder := site / task).mkdir()
        monkeypatch.chdir(folder)
        monkeypatch.setattr(tempfile, "tempdir", str(folder))
        run.execute(task)
        assert all(file.suffix == ".turns" for file in folder.iterdir())
    assert (bucket / "pairs.csv").read_bytes() == PAIRS


def test_the_page_needs_only_a_connection_that_can_read(
    site, bucket, s3_endpoint, nearkin, worked_example, monkeypatch
):
    (bucket / "titles.csv").write_bytes(b"item,title\n101,Dune\n104,Emma\n")
    (bucket / f"ratings/dt={DAYS[0]}/rows.csv").write_bytes(worked_example.read_bytes())
    for day, top in [(DAYS[0], 1), (DAYS[1], 10)]:
        (bucket / f"ratings/dt={day}/_SUCCESS").write_bytes(b"")
        nearkin("recommend", "--config", site / "nearkin.toml", "--pipeline", "books", "--day", day, "--top", top)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "stranger")
    monkeypatch.setenv("AIRFLOW_CONN_STORE", connection(s3_endpoint, "reader"))
    visitor = Visitor()
    assert (visitor.open().badges("books"), visitor.open().badges("near")) == (["Published"], ["No result yet"])
    assert {day: visitor.open("books").calendar()[day] for day in DAYS[:2]} == dict.fromkeys(DAYS[:2], "published")
    lists = visitor.open("books/look-up", user="1").lists()
    assert (
        lists["Recommended"][0] == ["1", "Emma 104", "33.5"] and ["Dune 101", "5", DAYS[0]] in lists["Recent history"]
    )
    assert len(lists["Recommended"]) == 4
    assert len(visitor.open("books/look-up", user="1", day=DAYS[0]).lists()["Recommended"]) == 1
    assert ["top", "10", "1"] in visitor.open("books/compare").rows("settings")
    assert "partial_multiply" in visitor.open("books/run").text()

    monkeypatch.setenv("AIRFLOW_CONN_STORE", connection(s3_endpoint, "stranger"))
    assert visitor.open().badges("books") == ["Unreadable"]
    assert "denied access" in visitor.open("books", 503).text()


def test_a_sensor_that_is_denied_does_not_wait(site, s3_endpoint, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_STORE", connection(s3_endpoint, "stranger"))
    with pytest.raises((PermissionError, AirflowFailException), match="denied access"):
        Run(site, day=DAYS[0]).execute("wait_for_input")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"conn_type": "postgres"}, "must be of the type aws"),
        ({"conn_type": "aws", "login": "writer"}, "both the access key and its secret"),
        ({"conn_type": "aws", "extra": {"role_arn": "arn:aws:iam::1:role/other"}}, "can't follow role_arn"),
    ],
)
def test_a_connection_that_would_log_in_as_somebody_else_is_refused(monkeypatch, fields, cause):
    monkeypatch.setenv("AIRFLOW_CONN_STORE", json.dumps(fields))
    with pytest.raises(InputError, match=cause):
        bucket_login("store", "s3://shop")
