"""A real S3 server on loopback, SeaweedFS, for the tests and the benchmark. ``python -m sandbox.bucket`` starts one."""

import json
import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from urllib.request import ProxyHandler, Request, build_opener

BUCKET = "shop"
SECRET = "s3cr3t-of-the-sandbox"
INSTALL = "micromamba create -y -p var/seaweedfs -c conda-forge 'seaweedfs>=4.18'"

_INSTALLED = Path(__file__).parents[1] / "var/seaweedfs/bin"
_RIGHTS = {"writer": ["Read", "List", "Write"], "reader": ["Read", "List"], "stranger": ["Read:elsewhere"]}
_PARTS = ("s3", "filer", "master", "volume")
_STARTING_SECONDS = 120


def program() -> str | None:
    return shutil.which("weed", path=f"{_INSTALLED}:{os.environ['PATH']}")


def environment(endpoint: str, key: str = "writer") -> dict[str, str]:
    """Points a client at this server alone: it reads no profile, and asks no instance for credentials."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL_S3": endpoint,
        "AWS_ACCESS_KEY_ID": key,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }


@contextmanager
def serving(ports: Sequence[int] = (), cores: int | None = None) -> Iterator[str]:
    """Gives the endpoint of a server with one empty bucket. It takes eight ports: these, or any that are free."""
    with TemporaryDirectory(prefix="seaweedfs-") as name:
        folder, ports = Path(name), ports or _free_ports(8)
        identities = [
            {"name": key, "credentials": [{"accessKey": key, "secretKey": SECRET}], "actions": rights}
            for key, rights in _RIGHTS.items()
        ]
        (folder / "s3.json").write_text(json.dumps({"identities": identities}))
        names = [f"{part}.port{grpc}" for grpc in ("", ".grpc") for part in _PARTS]
        command = [str(program()), "server", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", f"-dir={folder}"]
        command += [f"-{name}={port}" for name, port in zip(names, ports, strict=True)]
        command += ["-master.peers=none", "-master.telemetry=false", "-volume.max=32", "-volume.minFreeSpace=0"]
        command += ["-s3", f"-s3.config={folder}/s3.json", "-s3.port.iceberg=0", f"-s3.localSocket={folder}/s3.sock"]
        command += [f"-filer.localSocket={folder}/filer.sock"]
        # It shares its cores with its clients, and Go would spend much of its time on collecting a small heap.
        variables = os.environ | {"GOGC": "400"} | ({"GOMAXPROCS": str(cores)} if cores else {})
        with (
            (folder / "log").open("w") as log,
            subprocess.Popen(command, cwd=folder, env=variables, stdout=log, stderr=log) as server,
        ):
            try:
                deadline = time.monotonic() + _STARTING_SECONDS
                while not _make_bucket(*ports[:2]):
                    if server.poll() is not None or time.monotonic() > deadline:
                        raise RuntimeError(f"SeaweedFS didn't start:\n{(folder / 'log').read_text()}")
                    time.sleep(0.2)
                yield f"http://127.0.0.1:{ports[0]}"
            finally:
                server.kill()
                # No option moves these into its folder.
                for part, port in zip(_PARTS, ports[len(_PARTS) :], strict=True):
                    Path(f"/tmp/seaweedfs-{part}-grpc-{port}.sock").unlink(missing_ok=True)


def _free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def _make_bucket(s3_port: int, filer_port: int) -> bool:
    """A bucket is a folder of the filer. Storing a file there shows that the volumes are ready too."""
    with suppress(OSError):
        socket.create_connection(("127.0.0.1", s3_port)).close()
        request = Request(f"http://127.0.0.1:{filer_port}/buckets/{BUCKET}/ready", b"ready", method="PUT")
        build_opener(ProxyHandler({})).open(request, timeout=30).close()
        return True
    return False


if __name__ == "__main__":
    if program() is None:
        raise SystemExit(f"This needs SeaweedFS: {INSTALL}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), serving() as address:
        print(*(f"export {name}={value}" for name, value in environment(address).items()), sep="\n", flush=True)
        Event().wait()
