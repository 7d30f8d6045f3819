import subprocess
import sys
import zipfile

import pytest


@pytest.fixture
def configured(hdfs, tmp_path):
    def write(**hadoop):
        lines = [f'root = "{hdfs}"', "[hadoop]", *(f'{name} = "{value}"' for name, value in hadoop.items())]
        (tmp_path / "nearkin.toml").write_text("\n".join(lines))
        return "--config", tmp_path / "nearkin.toml"

    return write


def test_a_packed_python_runs_the_job(nearkin, hdfs, configured):
    archive = hdfs / "python.tar"
    nearkin("pack", archive)
    assert "Give the new archive a new name" in nearkin.refuses("pack", archive)

    report = nearkin("doctor", *configured(archive=archive)).out.splitlines()
    assert [line.split()[0] for line in report] == ["ok"] * 5
    assert report[0].endswith("Pydoop's jar needs Java 8")
    assert report[-1].endswith("/python.tar/packages")
    assert [entry.name for entry in hdfs.entries()] == ["python.tar"]


def test_a_missing_package_is_named(nearkin, configured, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    outcome = nearkin.attempt("doctor", *configured(python=tmp_path / "bare/bin/python"))
    assert (outcome.code, outcome.out.splitlines()[-1]) == (1, "FAILED  A job on YARN")
    assert "ModuleNotFoundError: No module named" in outcome.err


def test_a_missing_python_is_named(nearkin, configured):
    outcome = nearkin.attempt("doctor", *configured(python="python2.9"))
    assert outcome.code == 1 and "This node has no python2.9" in outcome.err


def test_a_missing_client_is_named(nearkin, configured):
    outcome = nearkin.attempt("doctor", *configured(command="no-hadoop"))
    assert (outcome.code, outcome.out.splitlines()[-1]) == (2, "FAILED  Hadoop's client")
    assert "there is no command no-hadoop" in outcome.err


def test_a_pydoop_that_listens_on_every_interface_is_named(nearkin, configured, tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "pydoop.jar", "w") as jar:
        jar.writestr("it/crs4/pydoop/mapreduce/pipes/Application.class", b"\xca\xfe\xba\xbe\0\0\0\x3d")
    monkeypatch.setattr("pydoop.jar_path", lambda: str(tmp_path / "pydoop.jar"))
    outcome = nearkin.attempt("doctor", *configured())
    assert (outcome.code, outcome.out) == (2, "FAILED  Packages here\n")
    assert "on every interface" in outcome.err
