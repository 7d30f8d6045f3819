import io
import pickle
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from select import select
from socketserver import BaseRequestHandler, ThreadingTCPServer
from threading import Thread

import numpy as np
import pytest

from nearkin.results.result import Result
from nearkin.storage import locate
from tests.hadoop.conftest import assert_same_result


@pytest.fixture(params=["local", "hdfs"])
def folder(request, hdfs, tmp_path):
    """HDFS must behave as the local file system does."""
    return hdfs if request.param == "hdfs" else locate(str(tmp_path / "folder"))


def test_a_file_reads_back_whole_and_in_ranges(folder):
    data = np.random.default_rng(0).bytes(20 << 20)
    file = folder / "a b%20#?é*" / "data"
    with file.writing() as writer:
        writer.write(data[:5])
        writer.write(np.frombuffer(data[5:], np.uint8).data)
        assert writer.tell() == len(data)
        assert not file.exists()
    assert pickle.loads(pickle.dumps(file)) == file == locate(str(file))
    assert file.read_bytes() == data
    for start, stop in [(0, None), (3, 70), (len(data) - 2, len(data) + 9), (len(data) + 5, None)]:
        assert bytes(file.view(start, stop)) == data[start:stop]
    assert np.frombuffer(file.view(8, 80), np.uint8).ctypes.data % 64 == 8
    with file.open() as reader:
        reader.seek(-4, io.SEEK_END)
        assert reader.read(100) == data[-4:]
        reader.seek(len(data) + 5)
        assert reader.read(1) == b""


def test_absence(folder):
    (folder / "file").write_bytes(b"")
    assert bytes((folder / "file").view()) == b""
    assert (folder / "none").stat() is None and (folder / "file/below").stat() is None
    assert (folder / "none").entries() == []
    (folder / "none").remove()
    with pytest.raises(FileNotFoundError):
        (folder / "none").read_bytes()
    with pytest.raises(IsADirectoryError):
        folder.read_bytes()
    with pytest.raises(NotADirectoryError):
        (folder / "file").entries()


def test_a_folder_is_never_moved_into_another(folder):
    (folder / "new/a").write_bytes(b"new")
    (folder / "old/b").write_bytes(b"old")
    with pytest.raises(FileExistsError):
        (folder / "new").rename(folder / "old")
    (folder / "new").rename(folder / "deep/er")
    assert [entry.name for entry in folder.entries()] == ["deep", "old"]
    assert [entry.name for entry in (folder / "old").entries()] == ["b"]
    assert (folder / "deep/er/a").read_bytes() == b"new"


def test_a_rewritten_file_keeps_its_mode(folder):
    (folder / "file").write_bytes(b"one")
    private = replace((folder / "file").access(), mode=0o600)
    (folder / "file").set_access(private)
    (folder / "file").write_bytes(b"two")
    assert (folder / "file").access() == private
    assert (folder / "none").access() is None


def test_the_umask_applies(hdfs):
    folder = locate(str(hdfs), dict(hdfs.hdfs.properties) | {"fs.permissions.umask-mode": "027"})
    (folder / "file").write_bytes(b"")
    (folder / "made").make_folder()
    assert [(folder / name).access().mode for name in ("file", "made")] == [0o640, 0o750]


def test_a_rewritten_file_has_a_new_version(folder):
    (folder / "file").write_bytes(b"one")
    before = (folder / "file").stat()
    time.sleep(0.02)
    (folder / "file").write_bytes(b"two")
    assert (folder / "file").stat().version != before.version


def test_a_lease_has_one_holder_at_a_time(folder):
    def increment(_):
        with (folder / "lease").lease():
            value = int((folder / "count").read_bytes())
            time.sleep(0.05)
            (folder / "count").write_bytes(b"%d" % (value + 1))

    (folder / "count").write_bytes(b"0")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(increment, range(4)))
    assert (folder / "count").read_bytes() == b"4"


def test_free_space_is_known(hdfs):
    assert 1 << 20 < hdfs.free_bytes() < 1 << 50


def test_denied_is_not_absent(hdfs, executable, monkeypatch):
    (hdfs / "secret/ratings.csv").write_bytes(b"1,2\n")
    hdfs.hdfs.client.set_permission(str(hdfs.path / "secret"), 0o700)
    monkeypatch.setenv("HADOOP_USER_NAME", "stranger")
    command = [executable, "recommend", str(hdfs / "secret/ratings.csv"), "--output", str(hdfs / "out")]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 2
    assert "HDFS denied access (Permission denied: user=stranger" in finished.stderr


def test_a_run_needs_no_superuser(hdfs, executable, worked_example, monkeypatch):
    """The other tests run as HDFS's superuser, who gets other answers about a path below a file."""
    (hdfs / "ratings.csv").write_bytes(worked_example.read_bytes())
    hdfs.hdfs.client.set_permission(str(hdfs.path), 0o777)
    monkeypatch.setenv("HADOOP_USER_NAME", "stranger")
    subprocess.run([executable, "recommend", str(hdfs / "ratings.csv"), "--output", str(hdfs / "out")], check=True)
    assert hdfs.hdfs.client.get_file_info(str(hdfs.path / "out/recommendations")).owner == "stranger"


def test_unreachable_is_not_absent(closed_port, silent_port):
    for port, why in [(closed_port, "refused"), (silent_port, "no answer in 3 seconds")]:
        with pytest.raises(ConnectionError, match=f"HDFS is unreachable.*{why}"):
            locate(f"hdfs://127.0.0.1:{port}/file", timeout=3).exists()


def pair(first, second):
    return {
        "dfs.ha.namenodes.pair": "first,second",
        "dfs.namenode.rpc-address.pair.first": first,
        "dfs.namenode.rpc-address.pair.second": second,
    }


def test_a_nameservice_fails_over_from_a_namenode_that_is_down_or_hangs(hdfs, closed_port, silent_port):
    (hdfs / "file").write_bytes(b"here")
    for port in (closed_port, silent_port):
        assert locate(f"hdfs://pair{hdfs.path}/file", pair(f"127.0.0.1:{port}", hdfs.authority)).read_bytes() == b"here"


@pytest.fixture
def forgetful_port(hdfs):
    """The NameNode behind a relay that passes a rename on, and hangs up before the answer."""
    host, port = hdfs.authority.split(":")

    class Relay(BaseRequestHandler):
        def handle(self):
            renaming = False
            with socket.create_connection((host, port)) as namenode:
                while True:
                    (source, *_), _, _ = select([self.request, namenode], [], [])
                    data = source.recv(1 << 16)
                    if not data or (source is namenode and renaming):
                        return
                    renaming |= b"rename2" in data
                    (self.request if source is namenode else namenode).sendall(data)

    with ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads = True
        Thread(target=server.serve_forever).start()
        yield server.server_address[1]
        server.shutdown()


def test_a_rename_whose_answer_is_lost_counts_once(hdfs, forgetful_port):
    (hdfs / "draft/part").write_bytes(b"here")
    folder = locate(f"hdfs://pair{hdfs.path}", pair(f"127.0.0.1:{forgetful_port}", hdfs.authority))
    (folder / "draft").rename(folder / "final")
    assert [entry.name for entry in hdfs.entries()] == ["final"]
    assert (hdfs / "final/part").read_bytes() == b"here"


def test_a_host_without_a_port_is_reached(hdfs, monkeypatch):
    host, port = hdfs.authority.split(":")
    monkeypatch.setattr("nearkin.storage.hdfs.client._DEFAULT_PORT", int(port))
    (hdfs / "file").write_bytes(b"here")
    for authority in (host, ""):
        assert locate(f"hdfs://{authority}{hdfs.path}/file").read_bytes() == b"here"


def test_the_local_engine_runs_on_hdfs(nearkin, hdfs, upload, worked_example, tmp_path):
    nearkin("recommend", worked_example, "--output", tmp_path)
    ratings = upload(worked_example)
    nearkin("recommend", ratings, "--output", hdfs / "out", "--top", 1)
    second = nearkin("recommend", ratings, "--output", hdfs / "out")
    assert "cooccurrence: reused" in second.err
    assert_same_result(Result.open(hdfs / "out"), Result.open(locate(str(tmp_path))))


def test_rollback_and_erasure_work_on_hdfs(nearkin, hdfs, upload, worked_example, tmp_path):
    run, shown = ["recommend", upload(worked_example), "--output", hdfs / "out", "--top"], []
    for top in (2, 1):
        nearkin(*run, top)
        shown.append(nearkin("show", hdfs / "out").out)
    (tmp_path / "erased.txt").write_text("1")
    nearkin("erase", hdfs / "out", "--users", tmp_path / "erased.txt")
    assert shown[0].startswith("1\t")
    for command, before in ((["rollback", hdfs / "out"], shown[0]), (["rollback", hdfs / "out", "--undo"], shown[1])):
        nearkin(*command)
        assert nearkin("show", hdfs / "out").out == before.partition("\n")[2]
    nearkin(*run, 3)
    assert "doesn't know the user" in nearkin("show", hdfs / "out", "--user", 1).err
