"""WebHDFS over TLS, with Kerberos."""

import json

import pytest

from nearkin.app.config import Config


@pytest.fixture
def watch(hdfs, cluster, monkeypatch, tmp_path):
    """The test's folder as a sensor sees it, with the standby NameNode first."""
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))
    monkeypatch.setenv("AIRFLOW__CORE__SECURITY", "kerberos")
    # It must not overrule the connection.
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", "/etc/ssl/certs/ca-certificates.crt")
    from nearkin_airflow.site import for_sensors

    def through(**extra):
        connection = cluster.connection(cluster.namenode("standby"), cluster.namenode("active"), **extra)
        monkeypatch.setenv("AIRFLOW_CONN_WEBHDFS_DEFAULT", json.dumps(connection))
        return for_sensors(Config(root=str(hdfs))).locate(str(hdfs))

    return through


def test_sensors_see_what_tasks_see(hdfs, watch):
    (hdfs / "day/_SUCCESS").write_bytes(b"")
    watched = watch()
    assert watched.entries() == hdfs.entries() != []
    assert (watched / "day/_SUCCESS").exists() and not (watched / "absent").exists()


def test_a_certificate_that_nobody_vouches_for_is_refused(watch):
    with pytest.raises(ConnectionError, match=r"CERTIFICATE_VERIFY_FAILED.*set verify in the connection's extras"):
        watch(verify=True).exists()


def test_no_ticket_is_named(watch, monkeypatch, tmp_path):
    monkeypatch.setenv("KRB5CCNAME", str(tmp_path / "none"))
    with pytest.raises(PermissionError, match="check the ticket with klist"):
        watch().exists()


def test_an_airflow_without_kerberos_is_named(watch, monkeypatch):
    monkeypatch.setenv("AIRFLOW__CORE__SECURITY", "")
    with pytest.raises(PermissionError, match=r"set Airflow's \[core\] security = kerberos"):
        watch().exists()
