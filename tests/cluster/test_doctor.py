"""`doctor` names each misconfiguration. Each run is a process of its own, since a process logs in once."""

import json
import os
import subprocess
import zipfile

import pydoop
import pytest


@pytest.fixture
def doctor(executable, hdfs, tmp_path):
    """Returns the lines of the report, and the error."""

    def run(root=hdfs, properties=None, timeout=180, **environment):
        lines = [f'root = "{root}"', "[hadoop]", f"timeout = {timeout}", "[hadoop.properties]"]
        lines += [f"{json.dumps(name)} = {json.dumps(value)}" for name, value in (properties or {}).items()]
        (tmp_path / "nearkin.toml").write_text("\n".join(lines))
        command = [executable, "doctor", "--config", tmp_path / "nearkin.toml"]
        finished = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
        assert "Traceback" not in finished.stderr and bool(finished.returncode) == ("FAILED" in finished.stdout)
        return finished.stdout.splitlines(), finished.stderr

    return run


def test_all_is_well_with_a_host_that_has_no_port(doctor, cluster, hdfs):
    report, error = doctor(f"hdfs://{cluster.namenode('active')}{hdfs.path}", {"ssl.keystore.pass": "hush"})
    assert sum(line.startswith("ok") for line in report) == 5, error
    assert "no container gets their values: ssl.keystore.pass" in report[2]
    assert "A job on YARN: ran on node" in report[-1]


def test_no_ticket(doctor, tmp_path):
    report, error = doctor(KRB5CCNAME=str(tmp_path / "none"))
    assert report[-1] == "FAILED  HDFS" and "Kerberos login" in error and "kinit" in error


def test_a_client_that_knows_nothing_of_kerberos(doctor, cluster):
    report, error = doctor(f"hdfs://{cluster.namenode('active')}/tests", {"hadoop.security.authentication": "simple"})
    assert report[-1] == "FAILED  HDFS" and "If it wants Kerberos, set HADOOP_CONF_DIR" in error


def test_an_unknown_nameservice(doctor):
    report, error = doctor("hdfs://prod/tests")
    assert report[-1] == "FAILED  HDFS" and "prod is neither a known host nor a nameservice" in error


def test_a_root_on_the_standby_namenode(doctor, cluster):
    report, error = doctor(f"hdfs://{cluster.namenode('standby')}/tests")
    assert report[-1] == "FAILED  HDFS" and "only a standby NameNode answers" in error


def test_a_key_that_is_denied(doctor, cluster):
    # The superuser may write anywhere, but not use the zone's key.
    report, error = doctor("hdfs://nearkin/zone", KRB5CCNAME=f"{cluster.configuration.parent}/own/superuser-ticket")
    assert report[-1] == "FAILED  HDFS" and "key of an encryption zone" in error and "DECRYPT_EEK" in error


def test_a_jar_for_a_newer_java(doctor, tmp_path):
    with zipfile.ZipFile(pydoop.jar_path()) as built, zipfile.ZipFile(tmp_path / "pydoop.jar", "w") as newer:
        for name in built.namelist():
            data = built.read(name)
            newer.writestr(name, data[:7] + bytes([44 + 99]) + data[8:] if name.endswith(".class") else data)
    (tmp_path / "sitecustomize.py").write_text(f"import pydoop; pydoop.jar_path = lambda: '{tmp_path}/pydoop.jar'")
    report, error = doctor(PYTHONPATH=f"{tmp_path}:{os.environ.get('PYTHONPATH', '')}")
    assert report[0].endswith("needs Java 99") and report[-1] == "FAILED  A job on YARN"
    assert "Pydoop's jar is for a newer Java than the cluster's" in error


def test_too_much_virtual_memory(doctor):
    report, error = doctor(properties={"mapreduce.map.java.opts": "-Xmx9g"})
    assert report[-1] == "FAILED  A job on YARN" and "YARN killed a container for its virtual memory" in error
