#!/usr/bin/env python3
"""Hadoop clusters on one machine, from Maven's jars. Needs only the standard library.

    cluster.py up | down      start or stop all daemons, on loopback
    cluster.py with COMMAND   run a command on the cluster, which is left up or down as it was
    cluster.py run DAEMON     one daemon in the foreground, as docker-compose.yaml does
    cluster.py check DAEMON   succeed if that daemon answers
    cluster.py configure      only write the configuration, for a client

NEARKIN_HADOOP_STATE is the folder of its data and logs, and NEARKIN_HADOOP_PORT the first of its 20 ports.
With NEARKIN_HADOOP_SECURED=1 it is the secured cluster, which needs root. A command that `with` runs there may use:

    cluster.py power-off NODE       kill a node; `up` brings it back
    cluster.py activate NAMENODE    fail over to that NameNode
"""

import argparse
import os
import shlex
import signal
import socket
import subprocess
import sys

import credentials
import hosts
import secured
from class_archive import ensure_class_archive
from configuration import HADOOP, HERE, NODES, PORTS, SECURED, STATE, configure, use_cluster
from daemons import DAEMONS, NAMENODE, NAMENODES, command, ready, start
from processes import run, running, stop


def format_if_new() -> None:
    if not (STATE / "data" / "dfs" / "name" / "current").exists():
        run(HADOOP, NAMENODE, "-format", "-nonInteractive")


def is_up() -> bool:
    return bool(running(hosts.EDGE)) if SECURED else all(map(running, DAEMONS))


def up() -> None:
    if SECURED:
        secured.up()
        return
    if not is_up():
        down()
        for port in PORTS:
            try:
                socket.create_server(("127.0.0.1", port)).close()
            except OSError:
                sys.exit(f"Port {port} is taken. Set NEARKIN_HADOOP_PORT to the first of {len(PORTS)} free ports.")
        configure()
        run("cc", "-shared", "-fPIC", "-o", STATE / "loopback.so", HERE / "loopback.c")
        format_if_new()
        try:
            start(*(daemon for daemon in DAEMONS if daemon != "historyserver"))
            start("historyserver")  # it writes to HDFS as it starts
        except SystemExit:
            down()
            raise
        ensure_class_archive()
    print(f"HDFS  hdfs://localhost:{PORTS[0]}  http://localhost:{PORTS[1]}")
    print(f"YARN  http://localhost:{PORTS[2]}")
    print(f"To use it from a shell:  . {shlex.quote(str(STATE / 'env.sh'))}")


def down() -> None:
    if SECURED:
        secured.down()
        return
    # The NodeManager goes first, so that it can still report the containers that it ends.
    stop("nodemanager", "historyserver")
    stop(*DAEMONS)


def run_with_cluster(words: list[str]) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    was_up = is_up()
    try:
        up()
        if SECURED:
            os.environ["PATH"] = f"{credentials.kerberos_programs()}:{os.environ['PATH']}"
        return subprocess.run(hosts.on(hosts.EDGE, *words) if SECURED else words).returncode
    finally:
        if not was_up:
            down()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    verbs = parser.add_subparsers(dest="verb", required=True)
    plain = {"up": up, "down": down, "configure": configure}
    for verb in plain:
        verbs.add_parser(verb)
    named = {"power-off": NODES[:2], "activate": NAMENODES} if SECURED else {"run": DAEMONS, "check": DAEMONS}
    for verb, names in named.items():
        verbs.add_parser(verb).add_argument("name", choices=names)
    verbs.add_parser("with").add_argument("words", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    use_cluster()
    match arguments.verb:
        case "run":
            configure()
            if arguments.name in NAMENODES:
                format_if_new()
            os.execvp("env", list(command(arguments.name)))
        case "check":
            sys.exit(not ready(arguments.name))
        case "with":
            sys.exit(run_with_cluster(arguments.words))
        case "power-off":
            hosts.power_off(arguments.name)
        case "activate":
            secured.activate(arguments.name)
        case verb:
            plain[verb]()


if __name__ == "__main__":
    main()
