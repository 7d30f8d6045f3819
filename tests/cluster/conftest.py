"""These tests run on the edge host of the secured cluster: run them with `make test-cluster`."""

import os
import socket
import subprocess
import sys
from pathlib import Path
from uuid import uuid4

import pytest
import requests

from nearkin.storage import locate
from tests.conftest import PROJECT

NODES = [f"node{number}.nearkin.test" for number in (1, 2, 3)]
NAMENODES = {"namenode1": NODES[0], "namenode2": NODES[1]}


class Cluster:
    def __init__(self):
        self.configuration = Path(os.environ["HADOOP_CONF_DIR"])
        self.authority = str(self.configuration / "authority.pem")

    def do(self, *words):
        subprocess.run([sys.executable, PROJECT / "hadoop/cluster.py", *words], check=True)

    def namenode(self, state):
        """The host of the NameNode that is active, or on standby."""

        def state_of(host):
            url = f"https://{host}:9871/jmx?qry=Hadoop:service=NameNode,name=NameNodeStatus"
            return requests.get(url, verify=self.authority).json()["beans"][0]["State"]

        (host,) = [host for host in NAMENODES.values() if state_of(host) == state]
        return host

    def connection(self, *hosts, **extra):
        """An Airflow connection to WebHDFS."""
        extra = {"use_ssl": True, "verify": self.authority} | extra
        return {"conn_type": "webhdfs", "host": ",".join(hosts or NAMENODES.values()), "extra": extra}


@pytest.fixture(scope="session", autouse=True)
def cluster():
    # The tests kill nodes, so nobody's real cluster will do.
    if socket.gethostname() != "edge.nearkin.test":
        pytest.fail("This is not the secured cluster's edge host. Run `make test-cluster`.")
    return Cluster()


@pytest.fixture
def hdfs():
    """A folder on HDFS, like tmp_path."""
    folder = locate(f"hdfs://nearkin/tests/{uuid4().hex}")
    yield folder
    folder.remove()


@pytest.fixture(scope="module")
def zone():
    """A folder in the encryption zone."""
    folder = locate(f"hdfs://nearkin/zone/{uuid4().hex}")
    yield folder
    folder.remove()
