"""One job in containers, on an encryption zone, with its NameNode named by host and port."""

import os
import shutil
import subprocess

import pytest

from nearkin.contract.progress import Progress
from nearkin.contract.settings import JobSettings
from nearkin.contract.work import Destination
from nearkin.engines import budget_for, open_engine
from nearkin.engines.hadoop.settings import HadoopSettings
from nearkin.storage import locate
from tests.cluster.conftest import NODES
from tests.cluster.witness import Witness

TEXT = b"what only the key's owner may read"
SECRET = "hush-hush"


@pytest.fixture(scope="module")
def ran(cluster, zone):
    # Java as a cluster has it by default, without the test cluster's own savings.
    plain = f"--add-opens=java.base/java.lang=ALL-UNNAMED -Djava.security.krb5.conf={cluster.configuration}/krb5.conf"
    properties = {"fs.s3a.secret.key": SECRET, "mapreduce.admin.reduce.child.java.opts": plain}
    hadoop = HadoopSettings(always_containers=True, properties=properties, timeout=180)
    folder = locate(f"hdfs://{cluster.namenode('active')}:8020{zone.path}", properties)
    (folder / "text").write_bytes(TEXT)

    ticket = os.environ["KRB5CCNAME"].removeprefix("FILE:")
    files = ticket, str(cluster.configuration.parent / "hosts/edge/ticket"), f"/proc/{os.getpid()}/root{ticket}"
    assert all(map(os.path.exists, files)) and b"ada@NEARKIN.TEST" in subprocess.check_output(["klist", "-A"])
    settings = JobSettings.parse({"output": str(folder), "engine": "hadoop"})
    budget = budget_for(settings, hadoop)
    job = Witness(folder / "text", shutil.which("klist"), files, budget.task_bytes)
    return open_engine(settings, budget, hadoop, "a test").run(job, Destination(folder / "work", "f"), Progress())


@pytest.fixture
def seen(ran):
    assert len(ran.mappers) == 2 and all(note["node"] in NODES for note in ran.mapped)
    return ran.mapped


def test_the_hosts_have_no_route_out():
    routes = subprocess.check_output(["ip", "route"], text=True).splitlines()
    assert [route.split()[0] for route in routes] == ["10.18.0.0/24"]


def test_a_container_has_the_jobs_token_and_no_ticket(seen, zone):
    for note in seen:
        assert (note["tickets"], note["client's files"]) == ("", [])
        assert "The Kerberos login to HDFS failed" in note["without the token"]
    assert zone.hdfs.client.get_file_info(str(zone.path / "work/twice")).owner == "ada"


def test_the_job_has_a_token_for_the_clusters_default_file_system_too(seen):
    """Its history goes there. With one NameNode's token, the master would fail whenever it tried the other first."""
    assert all("ha-hdfs:nearkin" in note["tokens"] for note in seen)


def test_a_container_reads_and_writes_an_encryption_zone(ran, zone, cluster):
    assert subprocess.check_output(["hadoop", "fs", "-cat", str(zone / "work/twice")]) == TEXT * 2
    blocks = cluster.configuration.parent.glob("hosts/node3/data/dfs/data/**/blk_*[0-9]")
    same_size = [block.read_bytes() for block in blocks if block.stat().st_size == len(TEXT * 2)]
    assert same_size and TEXT * 2 not in same_size


def test_the_task_socket_is_on_loopback(seen):
    assert [note["Java listens on"] for note in seen] == [["127.0.0.1"]] * 2


def test_a_secret_property_reaches_no_container(seen):
    for note in seen:
        assert "fs.s3a.secret.key" in note["shipped"] and SECRET not in note["shipped"]


def test_a_task_that_fills_its_budget_passes_yarns_memory_checks(ran, cluster):
    assert "mem-check" not in (cluster.configuration / "yarn-site.xml").read_text()
    assert ran.reducers[0].note == 768 << 20
    assert ran.engine_counters["LAUNCHED_REDUCE_TASKS"] == 1
