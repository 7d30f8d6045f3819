"""The cluster's long-lived processes, each known by a pid file in the state folder."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from configuration import CONF, STATE

Words = Sequence[str | Path]


def run(*command: str | Path, **environment: str) -> None:
    """A short command, whose output shows only if it fails."""
    finished = subprocess.run(
        command, env=os.environ | environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    if finished.returncode:
        sys.exit(f"{finished.stdout}\nThis failed: {' '.join(map(str, command))}")


def log_file(name: str) -> Path:
    return STATE / "logs" / f"{name}.log"


def launch(name: str, command: Words) -> subprocess.Popen[bytes]:
    """The command must name the configuration's folder, for `running` to know it."""
    log_file(name).parent.mkdir(parents=True, exist_ok=True)
    with log_file(name).open("w") as log:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=STATE, start_new_session=True
        )
    (STATE / f"{name}.pid").write_text(str(process.pid))
    return process


def running(name: str) -> int | None:
    """The process id. A pid file may outlive a reboot, so the process must name this state folder."""
    with contextlib.suppress(OSError):
        pid = int((STATE / f"{name}.pid").read_text())
        if str(CONF).encode() in Path(f"/proc/{pid}/cmdline").read_bytes():
            return pid
    return None


def stop(*names: str, at_once: bool = False) -> None:
    for how, seconds in ((signal.SIGTERM, 20), (signal.SIGKILL, 5))[at_once:]:
        for pid in filter(None, map(running, names)):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, how)
        wait_until(lambda: not any(map(running, names)), seconds)


def wait_until(condition: Callable[[], bool], seconds: float, pause: float = 0.2) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(pause)
    return True
