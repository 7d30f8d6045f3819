"""These tests need the development cluster: run them with `make test-hadoop`, which starts it."""

import getpass
import json
import os
import pickle
import shutil
import socket
import urllib.request
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4
from xml.etree import ElementTree

import pytest

from nearkin.engines.hadoop.bundle import pickled_for_nodes
from nearkin.engines.hadoop.engine import HadoopEngine
from nearkin.engines.local.engine import LocalEngine
from nearkin.kernels.cache import FOLDER as KERNELS
from nearkin.results.result import Result
from nearkin.storage import locate


@dataclass(frozen=True)
class Cluster:
    properties: dict

    @property
    def url(self):
        return self.properties["fs.defaultFS"]

    @property
    def webhdfs_port(self):
        return int(self.properties["dfs.namenode.http-address"].rpartition(":")[2])

    def learn_kernels(self):
        """Spare the node from compiling what this process has. The probe of ``doctor`` is always left to it."""
        cache = Path(self.properties["hadoop.tmp.dir"], "nm-local-dir/usercache", getpass.getuser(), "nearkin/kernels")
        cache.mkdir(parents=True, exist_ok=True)
        for kernel in KERNELS.iterdir():
            if "probe" not in kernel.name and not (cache / kernel.name).exists():
                shutil.copy(kernel, cache)

    def application(self, url):
        """What the ResourceManager says of the application behind a link."""
        address = self.properties["yarn.resourcemanager.webapp.address"]
        request = f"http://{address}/ws/v1/cluster/apps/{url.rstrip('/').rpartition('/')[2]}"
        with urllib.request.urlopen(urllib.request.Request(request, headers={"Accept": "application/json"})) as answer:
            return json.load(answer)["app"]


@pytest.fixture(scope="session")
def cluster():
    folder = Path(os.environ.get("HADOOP_CONF_DIR", "/"))
    # The tests kill containers and write to /tests, so nobody's real cluster will do.
    if not (folder.parent / "namenode.pid").exists():
        pytest.fail("The development cluster isn't in this environment. Run `make test-hadoop`.")
    entries = [entry for file in folder.glob("*-site.xml") for entry in ElementTree.parse(file).getroot()]
    return Cluster({entry.findtext("name"): entry.findtext("value") for entry in entries})


@pytest.fixture
def hdfs(cluster):
    """A folder on HDFS, like tmp_path. It doesn't exist until something is written in it."""
    folder = locate(f"{cluster.url}/tests/{uuid4().hex}")
    yield folder
    folder.remove()


@pytest.fixture
def upload(hdfs):
    """Copies a local file or folder to HDFS, and returns its location there."""

    def copy(path):
        target = hdfs / "input" / uuid4().hex[:6] / path.name
        for file in [path] if path.is_file() else filter(Path.is_file, path.rglob("*")):
            (target / str(file.relative_to(path))).write_bytes(file.read_bytes())
        return target

    return copy


def assert_same_result(ours, theirs):
    assert ours.manifest.tables.keys() == theirs.manifest.tables.keys()
    for table, made in theirs.manifest.tables.items():
        if table == "plots":
            assert ours.manifest.tables[table].parts == made.parts
        elif table == "model":
            assert ours.view(table, "trees") == theirs.view(table, "trees")
        elif table == "profiles":
            assert all(ours.view(table, name) == theirs.view(table, name) for name in made.parts)
        else:
            assert ours.read(table).equals(theirs.read(table)), table
    assert ours.manifest.counters == theirs.manifest.counters


@pytest.fixture
def on_both_engines(nearkin, cluster, hdfs, upload, tmp_path):
    """Runs a verb here and on YARN, checks that rows and counters are equal, and returns the two results.

    Each Path among the arguments is copied to HDFS for the second run. A small job on YARN takes about five
    seconds, and twice that with ``in_containers``.

        local, yarn = on_both_engines("recommend", ratings_path, "--top", 3, "--partitions", 2)
    """

    def run(*arguments, in_containers=False):
        name = uuid4().hex[:6]
        nearkin(*arguments, "--output", tmp_path / name)
        cluster.learn_kernels()
        on_hdfs = [upload(argument) if isinstance(argument, Path) else argument for argument in arguments]
        config = tmp_path / f"{name}.toml"
        config.write_text(f'root = "{hdfs}"\nhadoop.always_containers = {json.dumps(in_containers)}')
        nearkin(*on_hdfs, "--output", hdfs / name, "--engine", "hadoop", "--threads", 2, "--config", config)
        local, yarn = Result.open(locate(str(tmp_path / name))), Result.open(hdfs / name)
        assert_same_result(yarn, local)
        return local, yarn

    return run


@pytest.fixture
def each_job_once(monkeypatch):
    """Long pipelines repeat their jobs, fold after fold. Only the first of each kind goes to YARN.

    A repeat is pickled as for a node, and runs here. So do the plain jobs that ``test_dag`` runs twice on YARN.
    """
    plain, seen, on_yarn = {"CountShared", "WrapColumns", "KeyByItem", "JoinColumns"}, set(), HadoopEngine.run

    def run(engine, job, *rest):
        kind = type(job), len(job.side_inputs())
        if kind in seen or job.name in plain:
            return LocalEngine(engine._budget).run(pickle.loads(pickled_for_nodes(job)), *rest)
        seen.add(kind)
        return on_yarn(engine, job, *rest)

    monkeypatch.setattr(HadoopEngine, "run", run)


@pytest.fixture
def closed_port():
    """Refuses connections."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


@pytest.fixture
def silent_port():
    """Accepts connections, and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server.getsockname()[1]
