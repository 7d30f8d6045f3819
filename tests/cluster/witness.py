"""A job that reports what a container can see. It is shipped to the nodes, so it imports nothing from the tests."""

import os
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

from nearkin.contract.block import Block
from nearkin.contract.job import Job
from nearkin.storage import Location
from nearkin.storage.hdfs.tokens import job_tokens


@dataclass(frozen=True)
class Witness(Job):
    text: Location
    klist: str
    clients_files: tuple[str, ...]
    task_bytes: int

    def splits(self):
        return [0, 1]

    def map(self, split, task):
        task.emit(0, Block(values=np.frombuffer(self.text.read_bytes(), np.uint8)))
        asking = f"from nearkin.storage import locate; locate({str(self.text)!r}).exists()"
        no_token = {name: value for name, value in os.environ.items() if name != "HADOOP_TOKEN_FILE_LOCATION"}
        # The shell that starts Python may drop a variable with dots in its name, so ask Java, which listens.
        java = next(process for process in psutil.Process().parents() if process.name() == "java")
        return {
            "node": socket.gethostname(),
            "tokens": [token.service for token in job_tokens("HDFS_DELEGATION_TOKEN")],
            "tickets": subprocess.run([self.klist, "-A"], capture_output=True, text=True).stdout,
            "client's files": [file for file in self.clients_files if Path(file).exists()],
            "without the token": subprocess.run(
                [sys.executable, "-c", asking], env=no_token, capture_output=True, text=True
            ).stderr,
            "Java listens on": [found.laddr.ip for found in java.net_connections() if found.status == "LISTEN"],
            "shipped": "".join(Path(name).read_text("latin-1") for name in ("job.xml", "order.pickle"))
            + str(os.environ),
        }

    def reduce(self, key, blocks, task):
        """Holds as much as a task may, with the libraries of a real one, until YARN has looked more than once."""
        import numba
        import pyarrow.compute

        assert pyarrow.compute.sum(pyarrow.array(range(1000))).as_py() == numba.njit(lambda: 499_500)()
        held = np.ones(self.task_bytes, np.uint8)
        time.sleep(10)
        with task.create("twice") as file:
            file.write(b"".join(block["values"].tobytes() for block in blocks))
        return len(held)
