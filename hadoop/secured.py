"""The secured cluster: three nodes and an edge, with Kerberos, TLS, two NameNodes and an encryption zone."""

import shutil
import socket
import subprocess
import sys

import credentials
import hosts
from class_archive import ensure_class_archive
from configuration import DOMAIN, HADOOP, HERE, NODES, STATE, configure, jars
from daemons import DAEMONS, NAMENODE, NAMENODES, bean, start
from hosts import EDGE, FOLDERS, on
from processes import run, running, stop

ZONE = "/zone"
_FURNISHED = FOLDERS / "furnished"


def on_the_edge() -> bool:
    return socket.gethostname() == f"{EDGE}.{DOMAIN}"


def up() -> None:
    """Start a new cluster, or bring back what is down of a running one."""
    if on_the_edge():
        _start_daemons()
        return
    if not running(EDGE):
        down()
        for folder in (FOLDERS, STATE / "edits"):
            shutil.rmtree(folder, ignore_errors=True)
        configure()
        STATE.chmod(0o700)
        jars("kms")  # the hosts can't fetch anything
        credentials.kerberos_programs()
        for host in (EDGE, *NODES):
            hosts.boot(host)
        credentials.make_realm()
        credentials.make_certificates()
    if status := subprocess.run(on(EDGE, sys.executable, HERE / "cluster.py", "up")).returncode:
        sys.exit(status)


def down() -> None:
    stop(*hosts.HOSTS, at_once=True)


def _start_daemons() -> None:
    for node in NODES:
        if not running(node):
            hosts.boot(node)
    if not running("kdc"):
        start("kdc")
    credentials.log_in(credentials.USER, "ticket")
    first, second = (FOLDERS / node / "data/dfs/name" for node in NODES[:2])
    if not second.exists():
        run(*on(NODES[0], HADOOP, NAMENODE, "-format", "-force"))
        shutil.copytree(first, second)
    start(*(daemon for daemon in DAEMONS if daemon != "historyserver" and not running(daemon)))
    if not any(map(_is_active, NAMENODES)):
        activate(NAMENODES[0])
    if not _FURNISHED.exists():
        _furnish()
    if not running("historyserver"):
        start("historyserver")  # it writes to HDFS as it starts
    ensure_class_archive()


def _furnish() -> None:
    _as_superuser("fs", "-mkdir", "-p", "/tests", "/tmp", "/user", ZONE)
    _as_superuser("fs", "-chmod", "1777", "/tests", "/tmp", "/user", ZONE)
    _as_superuser("org.apache.hadoop.crypto.key.KeyShell", "create", "zone")
    _as_superuser("org.apache.hadoop.hdfs.tools.CryptoAdmin", "-createZone", "-keyName", "zone", "-path", ZONE)
    _FURNISHED.touch()


def _is_active(namenode: str) -> bool:
    status = running(namenode) and bean(namenode, "Hadoop:service=NameNode,name=NameNodeStatus")
    return bool(status) and status["State"] == "active"


def activate(namenode: str) -> None:
    """Fail over to it, as ZooKeeper's controller would."""
    admin = "org.apache.hadoop.hdfs.tools.DFSHAAdmin"
    for other in NAMENODES:
        if other != namenode and _is_active(other):
            _as_superuser(admin, "-transitionToStandby", other)
    _as_superuser(admin, "-transitionToActive", "--forceactive", namenode)


def _as_superuser(*arguments: str) -> None:
    run(HADOOP, *arguments, **credentials.log_in("hadoop", "superuser-ticket"))
