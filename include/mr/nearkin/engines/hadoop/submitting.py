"""Turns a job into what Pydoop's submitter takes: files on HDFS, properties and arguments."""

import io
import secrets
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from tempfile import NamedTemporaryFile
from typing import Any
from urllib.parse import quote

import pydoop
from pydoop.config import PIPES_EXTERNALSPLITS_URI
from pydoop.mapreduce.pipes import OpaqueSplit, write_opaque_splits

from nearkin.engines.hadoop import bundle
from nearkin.engines.hadoop.budget import JAVA_OPTIONS, SORT_BUFFER_MB
from nearkin.engines.hadoop.client import Client, Submission
from nearkin.engines.hadoop.placing import Containers
from nearkin.engines.hadoop.settings import HadoopSettings
from nearkin.engines.hadoop.shuffle import GROUP_BY_KEY
from nearkin.storage import Location
from nearkin.storage.hdfs import HdfsLocation

_LAUNCHER = "launcher.sh"
_SPLITS = "splits"

_FIXED_PROPERTIES = {
    **GROUP_BY_KEY,
    "mapreduce.framework.name": "yarn",
    "mapreduce.pipes.executable.interpretor": "/bin/bash",
    # A split's description is tiny, so Hadoop would take any job for one that fits its application master.
    "mapreduce.job.ubertask.enable": "false",
    # It slows the shuffle of blocks twentyfold.
    "mapreduce.map.output.compress": "false",
    "mapreduce.map.java.opts": JAVA_OPTIONS,
    "mapreduce.reduce.java.opts": JAVA_OPTIONS,
    "mapreduce.task.io.sort.mb": str(SORT_BUFFER_MB),
    "mapreduce.reduce.shuffle.input.buffer.percent": "0.5",
    "mapreduce.client.progressmonitor.pollinterval": "200",
    "yarn.client.application-client-protocol.poll-interval-ms": "50",
}
_IN_MASTER_PROPERTIES = {
    "mapreduce.job.ubertask.enable": "true",
    "yarn.app.mapreduce.am.command-opts": JAVA_OPTIONS,
    "yarn.app.mapreduce.am.job.task.listener.thread-count": "1",
    # A master sleeps for this long before it reports the job's end.
    "yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms": "100",
    # The engine makes the second try, in containers. A master that YARN preempts is started again all the same,
    # and must not trust mappers whose output went with the first.
    "mapreduce.am.max-attempts": "1",
    "yarn.app.mapreduce.am.job.recovery.enable": "false",
}


class Submitter:
    def __init__(self, client: Client, settings: HadoopSettings) -> None:
        self._client = client
        self._settings = settings

    @contextmanager
    def submit(
        self, order: bundle.Order, splits: Sequence[Any], containers: Containers, title: str, tag: str
    ) -> Iterator[Submission]:
        folder = order.scratch.folder
        assert isinstance(folder, HdfsLocation)
        self._upload(order, splits, containers)
        cached: dict[str, Location] = {name: folder / name for name in (bundle.CODE, bundle.ORDER)}
        cached |= {bundle.side_input_name(position): file for position, file in enumerate(order.job.side_inputs())}
        properties = {
            **_FIXED_PROPERTIES,
            **self._resources(containers),
            "mapreduce.job.tags": f"nearkin,{tag}",
            "mapreduce.job.cache.files": ",".join(f"{_uri(file)}#{name}" for name, file in cached.items()),
            PIPES_EXTERNALSPLITS_URI: str(folder / _SPLITS),
        }
        if folder.authority:  # Pydoop looks for the splits on the default file system only
            own = properties["fs.defaultFS"] = f"hdfs://{folder.authority}"
            # The master still writes the job's history to the cluster's default, and needs a token for that too.
            if (usual := dict(folder.hdfs.properties).get("fs.defaultFS", own)).rstrip("/") != own:
                properties["mapreduce.job.hdfs-servers"] = f"{own},{usual}"
        arguments = [
            *("-program", _uri(folder / _LAUNCHER)),
            *("-reduces", str(containers.reducers)),
            *("-writer", "org.apache.hadoop.mapreduce.lib.output.NullOutputFormat"),
        ]
        with NamedTemporaryFile(buffering=0) as credentials:
            if containers.in_master:
                credentials.write(_job_token())
                properties |= {**_IN_MASTER_PROPERTIES, "mapreduce.job.credentials.binary": credentials.name}
            yield self._client.submit(title, pydoop.jar_path(), properties, arguments)

    def _resources(self, containers: Containers) -> dict[str, str]:
        properties = {"yarn.app.mapreduce.am.resource.mb": str(containers.megabytes)} if containers.in_master else {}
        for phase in ("map", "reduce"):
            properties[f"mapreduce.{phase}.memory.mb"] = str(containers.megabytes)
            properties[f"mapreduce.job.running.{phase}.limit"] = str(containers.at_once)
        if self._settings.queue:
            properties["mapreduce.job.queuename"] = self._settings.queue
        if self._settings.archive:
            properties["mapreduce.job.cache.archives"] = f"{_uri(self._settings.archive)}#{bundle.ENVIRONMENT}"
        return properties

    def _python(self) -> str:
        if self._settings.archive:
            return f"./{bundle.ENVIRONMENT}/{self._settings.python or 'bin/python'}"
        return self._settings.python or sys.executable

    def _upload(self, order: bundle.Order, splits: Sequence[Any], containers: Containers) -> None:
        numbered = list(enumerate(splits))
        payloads = [
            bundle.pickled_for_nodes(numbered[first :: containers.mappers]) for first in range(containers.mappers)
        ]
        splits_file = io.BytesIO()
        write_opaque_splits([OpaqueSplit(payload) for payload in payloads], splits_file)
        code = bundle.code_zip(order.job)
        folder = order.scratch.folder
        uploads = {
            folder / bundle.CODE: code,
            folder / bundle.ORDER: bundle.pickled_for_nodes(order),
            folder / _LAUNCHER: bundle.launcher(self._python(), code, order.scratch),
            folder / _SPLITS: splits_file.getvalue(),
            order.scratch.failures_folder / ".keep": b"",
        }
        with ThreadPoolExecutor(len(uploads)) as pool:
            list(pool.map(Location.write_bytes, uploads, uploads.values()))


def _job_token() -> bytes:
    """Pydoop's Java and Python know each other by the job token's password, and only containers are given that token.

    This is a file of Hadoop's credentials with a stand-in: one token, under that name, and no secret keys.
    """
    name, identifier, password, kind, service = b"JobToken", b"", secrets.token_bytes(32), b"nearkin.pipes", b""
    token = b"".join(bytes([len(field)]) + field for field in (name, identifier, password, kind, service))
    return b"HDTS\0\1" + token + b"\0"


def _uri(file: Location | str) -> str:
    return quote(str(file), safe="/:")
