"""How an hdfs:// URL finds its NameNode, and what of the configuration goes with it."""

import base64
import json
import pickle
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.error import HTTPError

import pytest

from nearkin.errors import InputError
from nearkin.storage import locate
from nearkin.storage.hdfs.key_relay import relay
from nearkin.storage.hdfs.tokens import Token, as_in_token, job_tokens


def entry(name, value, more=""):
    return f"<property><name>{name}</name><value>{value}</value>{more}</property>"


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))

    def write(name, *parts):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        start = '<configuration xmlns:xi="http://www.w3.org/2001/XInclude">'
        (tmp_path / name).write_text(f"{start}{''.join(parts)}</configuration>")

    return write


def test_a_host_has_hadoops_default_port(site):
    site("core-site.xml", entry("fs.defaultFS", "hdfs://master/"))
    names = [locate(f"hdfs://{authority}/x").hdfs.name for authority in ("namenode", "namenode:9000", "")]
    assert names == ["namenode:8020", "namenode:9000", "master:8020"]


def test_no_default_file_system_is_named(site):
    with pytest.raises(InputError, match="Set HADOOP_CONF_DIR"):
        locate("hdfs:///x").exists()


def test_a_nameservice_is_found_behind_includes_and_variables(site, monkeypatch):
    monkeypatch.setenv("FIRST", "one")
    site("core-site.xml", entry("domain", "example"), entry("fs.defaultFS", "hdfs://prod", "<final>true</final>"))
    site(
        "hdfs-site.xml",
        '<xi:include href="more/names.xml"/>',
        f'<xi:include href="absent.xml"><xi:fallback>{entry("port", "9000")}</xi:fallback></xi:include>',
        entry("fs.defaultFS", "hdfs://overruled"),
    )
    site("more/names.xml", entry("dfs.ha.namenodes.prod", "\n  a, b\n"), '<xi:include href="addresses.xml"/>')
    site(
        "more/addresses.xml",
        entry("dfs.namenode.rpc-address.prod.a", "${env.FIRST}.${domain}:${port}"),
        '<property name="dfs.namenode.rpc-address.prod.b" value="${env.SECOND:-two}.${domain}:8020"/>',
    )
    hdfs = locate("hdfs:///x").hdfs
    assert (hdfs.name, hdfs.namenodes) == ("prod", ["a", "b"])
    addresses = [dict(hdfs.properties)[f"dfs.namenode.rpc-address.prod.{name}"] for name in "ab"]
    assert addresses == ["one.example:9000", "two.example:8020"]


@pytest.mark.parametrize(("href", "why"), [("absent.xml", "absent.xml: .*No such"), ("core-site.xml", "itself")])
def test_a_broken_include_is_named(site, href, why):
    site("core-site.xml", f'<xi:include href="{href}"/>')
    with pytest.raises(InputError, match=why):
        locate("hdfs://prod/x")


def test_a_location_carries_no_secret_to_the_nodes(site):
    site("core-site.xml", entry("fs.s3a.secret.key", "of-the-site"))
    properties = {"ssl.client.truststore.password": "of-the-user", "dfs.client.use.datanode.hostname": "true"}
    shipped = pickle.dumps(locate("hdfs://namenode/x", properties))
    assert b"of-the" not in shipped and b"dfs.client.use.datanode.hostname" in shipped


def field(data):
    """As Hadoop's Text: a length past 127 has a byte before it that says how long it is itself."""
    return (bytes([len(data)]) if len(data) < 128 else b"\x8f" + bytes([len(data)])) + data


def token(kind, service):
    return b"".join(map(field, (b"i" * 200, b"password", kind, service)))


def test_a_namenode_is_called_as_its_token_calls_it(tmp_path, monkeypatch):
    assert as_in_token("localhost:8020") == "localhost:8020"
    tokens = [token(b"HDFS_DELEGATION_TOKEN", name) for name in (b"ha-hdfs:prod", b"127.0.0.1:9000", b"127.0.0.1:8020")]
    tokens.append(token(b"kms-dt", b"127.0.0.1:9600"))
    (tmp_path / "tokens").write_bytes(b"HDTS\0\4" + b"".join(field(b"alias") + one for one in tokens) + b"\0")
    monkeypatch.setenv("HADOOP_TOKEN_FILE_LOCATION", str(tmp_path / "tokens"))
    assert [as_in_token(f"localhost:{port}") for port in (8020, 9600)] == ["127.0.0.1:8020", "localhost:9600"]
    assert base64.urlsafe_b64decode(job_tokens("kms-dt")[0].encoded + "==") == tokens[-1]


def test_the_relay_adds_the_token_only_for_who_knows_its_secret():
    class KeyServer(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"])).decode()
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps([self.path, self.headers["X-Hadoop-Delegation-Token"], body]).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), KeyServer) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            # The first host refuses connections.
            provider = f"kms://http@127.0.0.2;127.0.0.1:{server.server_port}/kms"
            url = relay(provider, Token("kms-dt", provider, "T0KEN"), 10, 0).replace("kms://http@", "http://")
            with urllib.request.urlopen(f"{url}/v1/key?eek_op=decrypt", b"asked") as answer:
                assert json.load(answer) == ["/kms/v1/key?eek_op=decrypt", "T0KEN", "asked"]
            with pytest.raises(HTTPError, match="403"):
                urllib.request.urlopen(f"{url[:-1]}/v1/key", b"")
        finally:
            server.shutdown()
