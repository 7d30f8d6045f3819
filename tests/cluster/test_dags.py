"""The three DAGs under Airflow's scheduler, in an encryption zone. Each meets failures, and gives the local rows."""

import json
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from datetime import date
from pathlib import Path

import psutil
import pytest

from nearkin.app.config import Config
from nearkin.app.running import run_pipeline
from nearkin.app.samples.readers import write_readers
from nearkin.engines.hadoop.client import Client
from nearkin.engines.hadoop.settings import HadoopSettings
from nearkin.results.output import Output
from nearkin.results.result import Result
from tests.airflow.harness import Live, Site, wait_for
from tests.cluster.conftest import NAMENODES
from tests.hadoop.conftest import assert_same_result

DAY = date(2026, 3, 1)
PATIENCE = 1800
PIPELINES = """
[pipelines.items]
kind = "item_recommendations"
settings = { input = "ratings", partitions = 2 }
airflow = { retry_delay_minutes = 0, poke_seconds = 10 }

[pipelines.distances]
kind = "user_distances"
settings = { input = "profiles", partitions = 2 }
airflow = { retry_delay_minutes = 0, poke_seconds = 10 }

[pipelines.friends]
kind = "friend_recommendations"
settings = { profiles = "profiles", interests = "ratings", links = "friendships.csv" }
airflow = { retry_delay_minutes = 0, poke_seconds = 10 }
"""
# The nodes' Python. It can hold one task on a node that has a NameNode, until the test lets it go.
PYTHON = f"""#!/bin/bash
if [ "$2" != zipfile ] && [ "${{HOSTNAME%%.*}}" != "$(cat "$0.spared")" ] && mv "$0.hold" "$0.holding" 2>/dev/null; then
    echo "$HOSTNAME" >"$0.holding"
    while [ -e "$0.holding" ]; do sleep 1; done
fi
exec {sys.executable} "$@"
"""


class Trap:
    """Holds the next task that starts."""

    def __init__(self, folder):
        self.python = folder / "python"
        self.python.write_text(PYTHON)
        self.python.chmod(0o755)
        self.python.with_suffix(".spared").touch()
        self._holding = self.python.with_suffix(".holding")

    def set(self, spared=""):
        self.python.with_suffix(".spared").write_text(spared)
        self.python.with_suffix(".hold").touch()

    def node(self, ended):
        wait_for(lambda: (self._holding.exists() and self._holding.read_text()) or ended(), PATIENCE)
        return self._holding.read_text().strip()

    def release(self):
        self._holding.unlink(missing_ok=True)


@pytest.fixture(scope="module")
def trap(tmp_path_factory):
    trap = Trap(tmp_path_factory.mktemp("nodes"))
    yield trap
    trap.release()


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    """The same pipelines on the same data, with the local engine on this machine's disk."""
    folder = tmp_path_factory.mktemp("local")
    write_readers(folder / "data", DAY, 200, days=2)
    (folder / "nearkin.toml").write_text(f'root = "data"\n{PIPELINES}')
    return Config.load(folder / "nearkin.toml")


class Dags:
    def __init__(self, live, zone, local, trap):
        self.live, self._zone, self._local, self._trap = live, zone, local, trap

    def start(self, name, always_containers=False):
        hadoop = f'python = "{self._trap.python}", containers = 2, always_containers = {json.dumps(always_containers)}'
        config = f'root = "{self._zone}"\nengine = "hadoop"\nhadoop = {{ {hadoop} }}\n{PIPELINES}'
        self.live.site.home.config.write_text(config)
        self.live.unpause(name)
        self.name, self.run = name, self.live.trigger(name, day=str(DAY))

    def tasks(self):
        return self.live.tasks(self.name, self.run)

    def log(self, task):
        return self.live.log(self.name, self.run, task)

    def ended(self):
        return self.live.call("GET", f"dags/{self.name}/dagRuns/{self.run}")["state"] in ("success", "failed")

    def finish_with_the_local_rows(self):
        pipeline = self._local.entry(self.name).pipeline
        values = self._local.rooted(pipeline.settings, self._local.values(self.name) | {"day": DAY})
        run_pipeline(pipeline, pipeline.settings.parse(values))
        wait_for(self.ended, PATIENCE)
        self.live.finish(self.name, self.run)
        result = Result.open(self._zone / "results" / self.name)
        assert_same_result(result, Result.open(self._local.locate(values["output"])))
        assert engine_counter(result, "JOBS") > 0
        return result


def engine_counter(result, name):
    return sum(stage.engine_counters.get(name, 0) for stage in result.manifest.stages.values())


@pytest.fixture(scope="module")
def dags(tmp_path_factory, cluster, zone, local, trap):
    for file in filter(Path.is_file, Path(local.root).rglob("*")):
        (zone / str(file.relative_to(local.root))).write_bytes(file.read_bytes())
    site = Site(
        tmp_path_factory.mktemp("live"),
        PIPELINES,
        root=zone,
        AIRFLOW_CONN_WEBHDFS_DEFAULT=json.dumps(cluster.connection()),
        AIRFLOW__CORE__SECURITY="kerberos",
        AIRFLOW__KERBEROS__CCACHE=os.environ["KRB5CCNAME"],
        AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME="1",
        AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT="90",
    )
    with Live(site) as live:
        live.server.wait_for_dags({"items", "distances", "friends"})
        yield Dags(live, zone, local, trap)


def test_items_wait_for_their_input_and_outlive_a_worker(dags, zone, trap):
    marker = zone / f"ratings/dt={DAY}/_SUCCESS"
    marker.remove()
    trap.set()
    dags.start("items")
    wait_for(lambda: dags.tasks()["wait_for_input"]["state"] == "up_for_reschedule" or dags.ended())
    marker.write_bytes(b"")

    trap.node(dags.ended)
    victims = {name: task["pid"] for name, task in dags.tasks().items() if task["state"] == "running" and task["pid"]}
    ours = {process.pid for leader in dags.live.server.processes() for process in leader.children(recursive=True)}
    for pid in victims.values():
        with suppress(psutil.NoSuchProcess):
            # The worker, its task and Hadoop's client all go at once, as with their machine.
            worker = psutil.Process(pid).parent()
            assert worker.pid in ours
            for process in [worker, *worker.children(recursive=True)]:
                process.kill()

    dags.finish_with_the_local_rows()
    orphans = re.findall(r"Killing (job_\w+), which an earlier try left running", "".join(map(dags.log, victims)))
    assert orphans and not set(orphans) & set(Client(HadoopSettings(timeout=180)).unfinished_jobs("nearkin"))
    trap.release()


def test_friends_outlive_the_holder_of_their_lease(dags, zone):
    Output(zone / "results/friends").claim("friend_recommendations", str(DAY), [])
    lease = zone / "results/friends/_lease"
    holding = f"from nearkin.storage import locate\nwith locate('{lease}').lease(): print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", holding], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        dags.start("friends")
        wait_for(lambda: dags.tasks()["plan"]["state"] == "running" or dags.ended())
        # A lease that its holder didn't renew would lapse in a minute.
        time.sleep(70)
        assert dags.tasks()["plan"]["state"] == "running"
        holder.kill()
    dags.finish_with_the_local_rows()
    assert dags.tasks()["plan"]["try_number"] == 1


def test_distances_outlive_two_failovers_and_a_node(dags, zone, trap, cluster):
    trap.set(spared="node3")
    dags.start("distances", always_containers=True)
    victim = trap.node(dags.ended)
    # In mid-job: an orderly failover to the node of the task, unless its NameNode is active already, and then a crash.
    doomed, survivor = sorted(NAMENODES, key=lambda namenode: NAMENODES[namenode] != victim)
    if cluster.namenode("active") == victim:
        cluster.do("activate", survivor)
    cluster.do("activate", doomed)
    zone.entries()
    cluster.do("power-off", victim.partition(".")[0])
    trap.release()
    try:
        cluster.do("activate", survivor)
        write_while_a_dead_datanode_is_offered(zone)
        result = dags.finish_with_the_local_rows()
    finally:
        cluster.do("up")
    assert engine_counter(result, "LAUNCHED_MAP_TASKS") >= 2


def write_while_a_dead_datanode_is_offered(zone):
    """Every DataNode takes a replica, so every first try meets the dead one."""

    def write(size):
        file, data = zone / f"written-{size}", os.urandom(size)
        with file.create() as writer:
            file.set_access(replace(file.access(), mode=0o600))
            writer.write(data)
        assert file.read_bytes() == data
        assert (file.access().mode, file.hdfs.client.get_file_info(str(file.path)).replication) == (0o600, 3)

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, (1, 3 << 20)))
