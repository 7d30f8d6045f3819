import os
import subprocess
from pathlib import Path

import pytest

from tests.distances.reference import read_table, rows, write_users

HADOOP = Path(__file__).parents[2] / "hadoop/bin/hadoop"
USERS = [(user, user / 8, user % 7, 1) for user in range(-1, 5000)]
COMPRESSIONS = [
    "NONE-default",
    "RECORD-default",
    "RECORD-gzip",
    "RECORD-snappy",
    *(f"BLOCK-{codec}" for codec in ("default", "deflate", "gzip", "bzip2", "snappy")),
]


@pytest.fixture(scope="module")
def java(cluster, tmp_path_factory):
    classes, source = tmp_path_factory.mktemp("classes"), Path(__file__).parent / "java/FriendFiles.java"
    classpath = subprocess.check_output([HADOOP, "classpath"], text=True).strip()
    subprocess.run(["javac", "-proc:none", "-cp", classpath, "-d", classes, source], check=True)
    command, environment = (
        [HADOOP, "com.kang.filter.keytype.FriendFiles"],
        os.environ | {"HADOOP_CLASSPATH": str(classes)},
    )
    return lambda *arguments: subprocess.check_output([*command, *map(str, arguments)], env=environment, text=True)


def test_vectors_that_hadoop_wrote_are_read(java, nearkin, hdfs, tmp_path):
    # Hadoop 3.3 writes gzip only with its native library, which Maven doesn't have.
    has_gzip = not subprocess.check_output([HADOOP, "version"], text=True).startswith("Hadoop 3.3.")
    names = [name for name in COMPRESSIONS if has_gzip or "gzip" not in name]
    java("write", *(hdfs / name for name in names))
    for name in names:
        nearkin("distances", hdfs / name, "--output", tmp_path / name, "--max-distance", 0)
        assert rows(read_table(tmp_path / name, "vectors")) == USERS, name


def test_hadoop_reads_both_exports(java, nearkin, hdfs, tmp_path):
    file = write_users(tmp_path / "users.csv", [user[0] for user in USERS], [user[1:] for user in USERS])
    nearkin("distances", file, "--output", tmp_path / "out", "--nearest", 5)
    found = {"preparevectors": [], "caldistance": []}
    for name in found:
        nearkin("export", tmp_path / "out", "--to", hdfs / name)
    for name, *numbers in map(str.split, java("print", *(hdfs / name for name in found)).splitlines()):
        found[name].append(tuple(map(float, numbers)))
    assert found["preparevectors"] == [(user, -1, *vector) for user, *vector in USERS]
    assert found["caldistance"] == rows(read_table(tmp_path / "out"))
