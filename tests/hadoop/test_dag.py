"""The item DAG under Airflow's scheduler, with its jobs on YARN and its files on HDFS."""

import json
import sys
from uuid import uuid4

import pytest

from nearkin.results.result import Result
from nearkin.storage import locate
from tests.airflow.harness import Live, Site, wait_for
from tests.hadoop.conftest import assert_same_result

CONFIG = """
engine = "hadoop"
hadoop = {{ python = "{python}", containers = 2, always_containers = false }}

[pipelines.example]
kind = "item_recommendations"
settings.input = "example"
airflow = {{ retries = 0, poke_seconds = 10 }}

[pipelines.films]
kind = "item_recommendations"
settings = {{ input = "ratings.dat.gz", partitions = 2 }}
airflow.retries = 0
"""
# The nodes' Python, which a test can sabotage for one task.
PYTHON = f"""#!/bin/sh
if [ "$2" != zipfile ] && mv "$0.next" "$0.now" 2>/dev/null; then . "$0.now"; fi
exec {sys.executable} "$@"
"""
# The whole container dies, once the task has written its files.
DIE_BEFORE_REPORTING = """
import os, runpy
from nearkin.contract.task import Task
Task.report = lambda *_: os.killpg(0, 9)
runpy.run_module("nearkin.engines.hadoop.task", run_name="__main__")
"""


@pytest.fixture(scope="module")
def root(cluster):
    folder = locate(f"{cluster.url}/tests/{uuid4().hex}")
    yield folder
    folder.remove()


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    file = tmp_path_factory.mktemp("nodes") / "python"
    file.write_text(PYTHON)
    file.chmod(0o755)
    return file


@pytest.fixture(scope="module")
def live(tmp_path_factory, cluster, root, python, worked_example):
    (root / "example/dt=2026-03-01/ratings.csv").write_bytes(worked_example.read_bytes())
    connection = json.dumps({"conn_type": "webhdfs", "host": "127.0.0.1", "port": cluster.webhdfs_port})
    folder = tmp_path_factory.mktemp("live")
    with Live(Site(folder, CONFIG.format(python=python), root=root, AIRFLOW_CONN_WEBHDFS_DEFAULT=connection)) as live:
        live.server.wait_for_dags({"example", "films"})
        live.unpause("example")
        live.unpause("films")
        yield live


@pytest.fixture
def in_containers(live):
    """Each task reads the file anew."""
    config = live.site.home.folder.parent / "nearkin.toml"
    usual = config.read_text()
    config.write_text(usual.replace("always_containers = false", "always_containers = true"))
    yield
    config.write_text(usual)


def yarn_link(live, dag_id, run_id, task):
    links = live.call("GET", f"dags/{dag_id}/dagRuns/{run_id}/taskInstances/{task}/links")
    return links["extra_links"]["YARN application"]


def engine_counter(result, name):
    return sum(stage.engine_counters.get(name, 0) for stage in result.manifest.stages.values())


def test_the_worked_example(live, root, cluster, nearkin, tmp_path, worked_example):
    (tmp_path / "in/dt=2026-03-01").mkdir(parents=True)
    (tmp_path / "in/dt=2026-03-01/ratings.csv").write_bytes(worked_example.read_bytes())
    nearkin("recommend", tmp_path / "in", "--day", "2026-03-01", "--ready", "exists", "--output", tmp_path / "out")
    cluster.learn_kernels()

    run = live.trigger("example", day="2026-03-01")
    wait_for(lambda: live.tasks("example", run)["wait_for_input"]["state"] == "up_for_reschedule")
    (root / "example/dt=2026-03-01/_SUCCESS").write_bytes(b"")
    live.finish("example", run)

    local = Result.open(locate(str(tmp_path / "out")))
    assert_same_result(Result.open(root / "results/example"), local)
    assert nearkin("show", root / "results/example").out.startswith("1\t[104:33.5,106:18.0,105:15.5,107:5.0]\n")

    assert live.xcom("example", run, "user_vectors") == local.manifest.counters["user_vectors"]
    assert live.xcom("example", run, "user_vectors", "engine_counters")["REDUCE_SHUFFLE_BYTES"] > 0
    assert "map 100%, reduce 100%" in live.log("example", run, "user_vectors")
    application = cluster.application(yarn_link(live, "example", run, "user_vectors"))
    assert application["finalStatus"] == "SUCCEEDED" and application["name"].endswith(f"example/{run}/user_vectors")


@pytest.mark.usefixtures("in_containers")
def test_movietweetings_with_a_container_killed(live, root, python, shared, nearkin, tmp_path):
    file = shared / "data/movietweetings/ratings.dat.gz"
    (root / file.name).write_bytes(file.read_bytes())
    python.with_suffix(".next").write_text(f"set -- -c '{DIE_BEFORE_REPORTING}'")
    live.finish("films", live.trigger("films"))

    nearkin("recommend", file, "--output", tmp_path)
    result = Result.open(root / "results/films")
    assert_same_result(result, Result.open(locate(str(tmp_path))))
    assert engine_counter(result, "FAILED_MAP_TASKS") + engine_counter(result, "KILLED_MAP_TASKS") >= 1
    # A gzip file has one split, so the first stages have one mapper. This stage's other job is a single task.
    counting = result.manifest.stages["cooccurrence"].engine_counters
    assert counting["LAUNCHED_MAP_TASKS"] - 1 >= 2 and counting["LAUNCHED_REDUCE_TASKS"] >= 2


@pytest.mark.usefixtures("in_containers")
def test_a_failed_task_shows_its_traceback(live, root, python, worked_example):
    (root / "broken.csv").write_bytes(worked_example.read_bytes())
    python.with_suffix(".next").write_text('set -- -S "$@"')  # no site-packages
    run = live.trigger("films", input="broken.csv")
    live.finish("films", run, "failed")
    log = live.log("films", run, "read_ratings")
    assert "Traceback (most recent call last)" in log and "ModuleNotFoundError: No module named" in log


@pytest.mark.usefixtures("in_containers")
def test_stopping_a_task_kills_its_application(live, root, cluster, python, worked_example):
    (root / "slow.csv").write_bytes(worked_example.read_bytes())
    python.with_suffix(".next").write_text("sleep 600")
    run = live.trigger("films", input="slow.csv")
    wait_for(lambda: not python.with_suffix(".next").exists())
    url = yarn_link(live, "films", run, "read_ratings")
    assert cluster.application(url)["state"] == "RUNNING"
    live.call("PATCH", f"dags/films/dagRuns/{run}/taskInstances/read_ratings", new_state="failed")
    wait_for(lambda: cluster.application(url)["finalStatus"] == "KILLED", 120)
