"""Small jobs on YARN."""

import os
import pickle
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from nearkin.contract.budget import Budget
from nearkin.contract.progress import Progress
from nearkin.contract.settings import JobSettings
from nearkin.contract.work import Destination
from nearkin.engines.hadoop.budget import container_megabytes, make_budget
from nearkin.engines.hadoop.client import Client
from nearkin.engines.hadoop.engine import HadoopEngine
from nearkin.engines.hadoop.placing import Needs
from nearkin.engines.hadoop.settings import HadoopSettings
from nearkin.engines.local.engine import LocalEngine
from nearkin.errors import CancelledError, InputError, NearkinError
from nearkin.storage import locate
from tests.hadoop.jobs import Bookkeeping, Digests, Faulty, Unlucky, Waiting

BUDGET = Budget(workers=2, task_bytes=256 << 20, preferred_bytes=256 << 20)


class Heard(Progress):
    def __init__(self):
        self.shares, self.messages, self.url = [], [], None

    def advance(self, job, mapped, reduced):
        self.shares.append((mapped, reduced))

    def tell(self, message):
        self.messages.append(message)

    def link(self, url):
        self.url = url


def engine(budget=BUDGET, **settings):
    return HadoopEngine(budget, HadoopSettings(**settings), "a test")


def files(folder):
    found = {}
    for entry in folder.entries():
        if entry.is_folder:
            found |= {f"{entry.name}/{name}": data for name, data in files(folder / entry.name).items()}
        else:
            found[entry.name] = (folder / entry.name).read_bytes()
    return found


def wait_for(condition, job=None):
    deadline = time.monotonic() + 240
    while not condition():
        assert time.monotonic() < deadline and not (job and job.done()), job and job.result(0)
        time.sleep(0.2)


def test_dying_and_duplicate_attempts_change_nothing(hdfs, tmp_path):
    # Each of these characters means something in a URI, a glob or a list of Hadoop's.
    folder = hdfs / "a b,c%20#[é]*"
    (folder / "salt").write_bytes(b"salt")
    local = locate(str(tmp_path / "work"))
    expected = LocalEngine(BUDGET).run(Digests(folder / "salt", 9 << 20), Destination(local, "f"), Progress())

    heard = Heard()
    eager = {"mapreduce.task.progress-report.interval": "300", "mapreduce.job.speculative.retry-after-speculate": "500"}
    job = Unlucky(folder / "salt", 9 << 20, hdfs / "marks")
    result = engine(properties=eager).run(job, Destination(folder / "work", "f"), heard)

    assert {"map-a-again", "map-b-again", "reduce-9-again"} <= files(hdfs / "marks").keys()
    assert (result.mappers, list(result.reducers.items())) == (expected.mappers, list(expected.reducers.items()))
    assert files(folder / "work") == files(local)
    assert [entry.name for entry in folder.entries()] == ["salt", "work"]
    assert result.engine_counters["LAUNCHED_MAP_TASKS"] >= 4
    assert result.engine_counters["SHUFFLE_BYTES"] > 9 << 20
    assert heard.shares[-1] == (1, 1)
    assert "It ran inside its application master, and now gets containers." in heard.messages[0]
    assert any("Hadoop will try that task again" in message for message in heard.messages)


def test_a_small_job_runs_inside_its_master(hdfs, tmp_path):
    (hdfs / "salt").write_bytes(b"salt")
    job, local = Digests(hdfs / "salt"), locate(str(tmp_path / "work"))
    expected = LocalEngine(BUDGET).run(job, Destination(local, "f"), Progress())
    result = engine().run(job, Destination(hdfs / "work", "f"), Progress())
    assert (result.reports, files(hdfs / "work")) == (expected.reports, files(local))
    assert [result.engine_counters[name] for name in ("JOBS", "NUM_UBER_SUBMAPS", "NUM_UBER_SUBREDUCES")] == [1, 1, 1]


def test_small_bookkeeping_needs_no_yarn(hdfs):
    (hdfs / "salt").write_bytes(b"salt")
    result = engine(command="false").run(Bookkeeping(hdfs / "salt"), Destination(hdfs / "work", "f"), Progress())
    assert result.mapped == list("abcde") and (hdfs / "work/mapped/a").exists()
    with pytest.raises(NearkinError, match="Bookkeeping failed on YARN"):
        always = engine(command="false", always_containers=True)
        always.run(Bookkeeping(hdfs / "salt"), Destination(hdfs / "other", "f"), Progress())


def test_a_job_is_placed_by_the_files_that_it_names(hdfs):
    def master(job):
        found = Needs.of(job, job.splits()).in_master(replace(BUDGET, task_bytes=768 << 20))
        return found and (found.mappers, found.reducers, found.megabytes)

    (hdfs / "small").write_bytes(bytes(256 << 10))
    (hdfs / "large").write_bytes(bytes(257 << 10))
    assert master(Digests(hdfs / "small")) == master(Bookkeeping(hdfs / "large")) == (1, 1, 1280)
    assert master(Digests(hdfs / "large")) is master(Bookkeeping(hdfs)) is None
    assert master(Waiting(hdfs / "large")) == (1, 0, 2048)


def test_a_job_that_somebody_kills_is_not_run_again(hdfs):
    heard, running = Heard(), engine()
    with ThreadPoolExecutor() as pool:
        job = pool.submit(running.run, Waiting(hdfs / "started"), Destination(hdfs / "work", "f"), heard)
        try:
            wait_for(lambda: heard.url, job)
            Client(HadoopSettings()).kill("job" + heard.url.rstrip("/").rpartition("application")[2])
            wait_for(lambda: job.done() or heard.messages)
        finally:
            running.cancel()
    assert "KILLED" in str(job.exception()) and heard.messages == []


def test_bad_input_comes_back_as_it_was_raised_and_ends_the_job(hdfs, cluster):
    heard = Heard()
    with pytest.raises(InputError) as raised:
        engine(always_containers=True).run(
            Faulty("map", InputError), Destination(hdfs / "a b[1]*" / "work", "f"), heard
        )
    assert str(raised.value) == "ratings.csv, line 7: «é» is no rating."
    assert cluster.application(heard.url)["finalStatus"] == "KILLED"
    assert heard.messages == []


def test_an_exception_comes_back_with_its_traceback_and_commits_nothing(hdfs):
    heard = Heard()
    with pytest.raises(NearkinError, match=r"(?s)Traceback.*jobs.py.*in reduce.*ZeroDivisionError: in reduce"):
        engine().run(Faulty("reduce"), Destination(hdfs / "work", "f"), heard)
    assert (files(hdfs), heard.messages) == ({}, [])


def test_a_retry_kills_what_a_dead_worker_left_and_stopping_kills_its_own(hdfs, cluster):
    first = Waiting(hdfs / "first"), Destination(hdfs / "stage" / "draft-1", "f")
    worker = subprocess.Popen(
        [sys.executable, "-uc", "from tests.hadoop.test_engine import work; work()"],
        cwd=Path(__file__).parents[2],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )
    with worker:
        worker.stdin.write(pickle.dumps(first))
        worker.stdin.close()
        left_running = worker.stdout.readline().decode().strip()
        wait_for((hdfs / "first").exists)
        worker.kill()
    assert cluster.application(left_running)["state"] == "RUNNING"
    assert listening_addresses() == {"127.0.0.1"}

    retry, heard = engine(), Heard()
    with ThreadPoolExecutor() as pool:
        job = pool.submit(retry.run, Waiting(hdfs / "second"), replace(first[1], folder=hdfs / "stage/draft-2"), heard)
        try:
            wait_for(lambda: heard.url, job)
        finally:
            retry.cancel()
        assert isinstance(job.exception(), CancelledError)
    assert "which an earlier try left running" in heard.messages[0]
    assert [cluster.application(url)["finalStatus"] for url in (left_running, heard.url)] == ["KILLED"] * 2


def listening_addresses():
    """Of the daemons and their containers, Pydoop's socket among them."""
    state = Path(os.environ["HADOOP_CONF_DIR"]).parent
    daemons = [psutil.Process(int(file.read_text())) for file in state.glob("*.pid")]
    family = {process.pid for daemon in daemons for process in (daemon, *daemon.children(recursive=True))}
    sockets = psutil.net_connections("tcp")
    return {found.laddr.ip for found in sockets if found.status == psutil.CONN_LISTEN and found.pid in family}


def work():
    progress = Progress()
    progress.link = print
    engine(always_containers=True).run(*pickle.load(sys.stdin.buffer), progress)


def test_an_unknown_queue_is_named(hdfs):
    with pytest.raises(NearkinError, match="unknown queue: nightly"):
        engine(queue="nightly").run(Faulty(None), Destination(hdfs / "work", "f"), Progress())


def test_a_resource_manager_that_hangs_is_unreachable(hdfs, silent_port):
    settings = {"timeout": 4, "properties": {"yarn.resourcemanager.address": f"127.0.0.1:{silent_port}"}}
    with pytest.raises(NearkinError, match="YARN is unreachable"):
        engine(**settings).run(Faulty(None), Destination(hdfs / "work", "f"), Progress())


def test_local_files_are_refused_before_any_job_starts(nearkin, hdfs, upload, worked_example, tmp_path):
    hadoop = ("--engine", "hadoop")
    assert "Copy it to HDFS" in nearkin.refuses("recommend", worked_example, "--output", hdfs / "out", *hadoop)
    assert "writes to HDFS" in nearkin.refuses("recommend", upload(worked_example), "--output", tmp_path, *hadoop)


def test_a_container_has_room_for_its_side_inputs():
    budget = make_budget(JobSettings.parse({"output": "out"}), HadoopSettings(container_memory="3G"))
    assert [container_megabytes(budget, size << 20) for size in (0, 100, 1128)] == [3072, 3072, 4072]


def test_properties_may_be_written_as_toml_reads_them():
    written = {"mapreduce": {"map": {"speculative": False, "maxattempts": 2}}, "mapreduce.job.priority": "HIGH"}
    assert HadoopSettings(properties=written).properties == {
        "mapreduce.map.speculative": "false",
        "mapreduce.map.maxattempts": "2",
        "mapreduce.job.priority": "HIGH",
    }
