"""The secured cluster's hosts: Linux namespaces on one bridge, with no route out. The machine's own stay as they are.

Each has its own name, address and /etc/hosts, and its own folder at OWN. A node also has its own processes, and sees
no other host's folder. The edge, where clients run, has the bridge.
"""

import sys
from pathlib import Path

from configuration import CONF, DOMAIN, NODES, OWN, STATE
from processes import Words, launch, log_file, run, running, stop, wait_until

EDGE = "edge"
HOSTS = (*NODES, EDGE)
FOLDERS = STATE / "hosts"
ENVIRONMENT = {
    "KRB5_CONFIG": CONF / "krb5.conf",
    "KRB5CCNAME": f"FILE:{OWN}/ticket",
    "SSL_CERT_FILE": CONF / "authority.pem",
}

# A node's first process. Waiting, bash reaps the orphans of containers.
_BOOT = """
set -e
hostname "$1"
mount --bind "$0/hosts" /etc/hosts
mount --bind "$2" "$3"
ip link set lo up
if [ $$ = 1 ]; then mount -t tmpfs none "${2%/*}"; fi
echo booted
if [ $$ = 1 ]; then sleep infinity & wait; else exec -a "$0" sleep infinity; fi
"""


def _number(host: str) -> int:
    return HOSTS.index(host) + 1


def _address(host: str) -> str:
    return f"10.18.0.{_number(host)}"


def on(host: str, *command: str | Path) -> Words:
    """What runs a command there."""
    pid = running(host) or sys.exit(f"The host {host} is down.")
    own_processes = [f"--pid=/proc/{pid}/ns/pid_for_children"] if host != EDGE else []
    variables = [f"{name}={value}" for name, value in ENVIRONMENT.items()]
    entering = ["nsenter", f"--target={pid}", "--net", "--mount", "--uts", *own_processes]
    return [*entering, "env", f"--chdir={Path.cwd()}", *variables, *command]


def boot(host: str) -> None:
    """The edge must be first."""
    for folder in (FOLDERS / host, OWN):
        folder.mkdir(parents=True, exist_ok=True)
    lines = ["127.0.0.1 localhost", *(f"{_address(name)} {name}.{DOMAIN} {name}" for name in HOSTS)]
    (CONF / "hosts").write_text("".join(f"{line}\n" for line in lines))
    own_processes = ["--pid", "--fork", "--kill-child", "--mount-proc"] if host != EDGE else []
    script = ["bash", "-c", _BOOT, CONF, f"{host}.{DOMAIN}", FOLDERS / host, OWN]
    process = launch(host, ["unshare", "--net", "--mount", "--uts", *own_processes, *script])
    wait_until(lambda: process.poll() is not None or "booted" in log_file(host).read_text(), 60)
    if not wait_until(lambda: process.poll() is None and bool(running(host)), 2):
        sys.exit(f"{log_file(host).read_text()}The host {host} did not start. Making namespaces needs root.")

    if host == EDGE:
        run(*on(EDGE, "ip", "link", "add", "eth0", "address", _hardware(host), "type", "bridge"))
    else:
        far_end = ["eth0", "address", _hardware(host), "netns", str(process.pid)]
        run(*on(EDGE, "ip", "link", "add", host, "type", "veth", "peer", "name", *far_end))
        run(*on(EDGE, "ip", "link", "set", host, "master", "eth0", "up"))
    run(*on(host, "ip", "address", "add", f"{_address(host)}/24", "dev", "eth0"))
    run(*on(host, "ip", "link", "set", "eth0", "up"))


def _hardware(host: str) -> str:
    """Fixed, so that the others find a host that comes back."""
    return f"02:00:00:00:00:{_number(host):02}"


def power_off(node: str) -> None:
    """Its link goes first, so that its peers hear nothing of it, not even the end of a connection."""
    run(*on(EDGE, "ip", "link", "delete", node))
    stop(node, at_once=True)
