"""Which daemons a cluster has, what runs each, and when it is ready."""

import json
import socket
import sys
import urllib.request
from functools import cache
from typing import Any, NamedTuple

import credentials
import hosts
from configuration import (
    CONF,
    DATANODES,
    DOMAIN,
    HADOOP,
    NODES,
    PORTS,
    SECURED,
    STATE,
    host,
    jars,
    java_home,
    java_options,
)
from processes import Words, launch, log_file, wait_until

_START_SECONDS = 600 if SECURED else 240


class Daemon(NamedTuple):
    main: str
    port: int
    """Of its web pages, if it has any."""
    options: tuple[str, ...] = ()
    node: str | None = None
    """Its host in the secured cluster."""


NAMENODE = "org.apache.hadoop.hdfs.server.namenode.NameNode"
_DATANODE = "org.apache.hadoop.hdfs.server.datanode.DataNode"
_RESOURCEMANAGER = "org.apache.hadoop.yarn.server.resourcemanager.ResourceManager"
_NODEMANAGER = "org.apache.hadoop.yarn.server.nodemanager.NodeManager"
_HISTORYSERVER = "org.apache.hadoop.mapreduce.v2.hs.JobHistoryServer"
_BESIDE_THE_FIRST = (
    f"-Ddfs.datanode.address=127.0.0.1:{PORTS[17]}",
    f"-Ddfs.datanode.http.address=127.0.0.1:{PORTS[18]}",
    f"-Ddfs.datanode.ipc.address=127.0.0.1:{PORTS[19]}",
    f"-Ddfs.datanode.data.dir={STATE / 'data' / 'dfs' / 'data2'}",
)

_PLAIN = {
    "namenode": Daemon(NAMENODE, PORTS[1]),
    "datanode": Daemon(_DATANODE, PORTS[5]),
    "datanode2": Daemon(_DATANODE, PORTS[18], _BESIDE_THE_FIRST),
    "resourcemanager": Daemon(_RESOURCEMANAGER, PORTS[2]),
    "nodemanager": Daemon(_NODEMANAGER, PORTS[13]),
    "historyserver": Daemon(_HISTORYSERVER, PORTS[3]),
}
# What has no standby is on the last node, so either of the others may die.
_SECURED = {
    "kdc": Daemon("krb5kdc", 88, node=credentials.KDC_HOST),
    "kms": Daemon("org.apache.hadoop.crypto.key.kms.server.KMSWebServer", 9600, node=NODES[-1]),
    **{f"namenode{n}": Daemon(NAMENODE, 9871, node=node) for n, node in enumerate(NODES[:2], 1)},
    **{f"datanode{n}": Daemon(_DATANODE, 9865, node=node) for n, node in enumerate(NODES, 1)},
    "resourcemanager": Daemon(_RESOURCEMANAGER, PORTS[2], node=NODES[-1]),
    **{f"nodemanager{n}": Daemon(_NODEMANAGER, PORTS[13], node=node) for n, node in enumerate(NODES, 1)},
    "historyserver": Daemon(_HISTORYSERVER, PORTS[3], node=NODES[-1]),
}
DAEMONS = _SECURED if SECURED else _PLAIN
NAMENODES = [name for name, daemon in DAEMONS.items() if daemon.main == NAMENODE]


def command(daemon: str) -> Words:
    main, _, options, _ = DAEMONS[daemon]
    if daemon == "kdc":
        return credentials.kdc_program(main, "-n")
    if daemon == "kms":
        folders = f"-Dkms.config.dir={CONF}", f"-Dkms.log.dir={STATE / 'logs'}"
        return [java_home() / "bin/java", *java_options(), "-Xmx256m", *folders, "-cp", f"{jars('kms')}/*:{CONF}", main]
    java = f"HADOOP_CLIENT_OPTS=-Xmx512m -Dhadoop.log.dir={STATE / 'logs'}"
    return ["env", f"HADOOP_CONF_DIR={CONF}", java, HADOOP, main, *options]


def _host(daemon: str) -> str:
    return f"{DAEMONS[daemon].node}.{DOMAIN}" if SECURED else host(daemon)


@cache
def _opener() -> urllib.request.OpenerDirector:
    return urllib.request.build_opener(urllib.request.ProxyHandler({}))


def bean(daemon: str, name: str) -> dict[str, Any]:
    scheme = "https" if SECURED and daemon in NAMENODES else "http"
    with _opener().open(f"{scheme}://{_host(daemon)}:{DAEMONS[daemon].port}/jmx?qry={name}", timeout=20) as response:
        return next(iter(json.load(response)["beans"]), {})


def ready(daemon: str) -> bool:
    """A worker is ready once its masters count it."""
    try:
        if DAEMONS[daemon].main == _DATANODE:
            states = (bean(namenode, "Hadoop:service=NameNode,name=FSNamesystemState") for namenode in NAMENODES)
            return all(
                state.get("NumLiveDataNodes") == DATANODES and state["FSState"] == "Operational" for state in states
            )
        if DAEMONS[daemon].main == _NODEMANAGER:
            metrics = bean("resourcemanager", "Hadoop:service=ResourceManager,name=ClusterMetrics")
            if metrics.get("NumActiveNMs") != (len(NODES) if SECURED else 1):
                return False
        if daemon in ("kdc", "kms"):
            socket.create_connection((_host(daemon), DAEMONS[daemon].port), 5).close()
            return True
        return bool(bean(daemon, "java.lang:type=Runtime"))
    except OSError:
        return False


def start(*daemons: str) -> None:
    """Exits with the end of a daemon's log if it doesn't come up."""
    processes = {}
    for daemon in daemons:
        node = DAEMONS[daemon].node
        loopback = "env", f"LD_PRELOAD={STATE / 'loopback.so'}"
        processes[daemon] = launch(daemon, hosts.on(node, *command(daemon)) if node else [*loopback, *command(daemon)])
    waiting = list(daemons)

    def dead() -> list[str]:
        return [daemon for daemon, process in processes.items() if process.poll() is not None]

    def settled() -> bool:
        while waiting and ready(waiting[0]):
            waiting.pop(0)
        return bool(dead()) or not waiting

    if not wait_until(settled, _START_SECONDS, 1 if SECURED else 0.2) or dead():
        culprit = (dead() or waiting)[0]
        ending = "\n".join(line[:200] for line in log_file(culprit).read_text().splitlines()[-30:])
        sys.exit(f"{ending}\nThe {culprit} did not start. Its log is {log_file(culprit)}.")
