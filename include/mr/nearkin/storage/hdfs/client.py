"""Calls to HDFS through hdfs-native, which needs no JVM: each has a deadline, and fails with a fitting OSError."""

import os
import socket
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from functools import cache, partial
from threading import Thread
from typing import TypeVar

from hdfs_native import Client

from nearkin.errors import InputError
from nearkin.storage.hdfs.errors import UnansweredError, native_error, unreachable
from nearkin.storage.hdfs.site import Properties
from nearkin.storage.hdfs.tokens import as_in_token, job_tokens

Answer = TypeVar("Answer")

_DEFAULT_PORT = 8020
_KEY_PROVIDER = "hadoop.security.key.provider.path"
_HEAD_START_SECONDS = 2
_PAUSE_SECONDS = 1


@dataclass(frozen=True)
class Hdfs:
    """One file system, and how to reach it. It travels with each location, so a task does as the driver would."""

    authority: str
    """A NameNode's ``host`` or ``host:port``, a nameservice, or empty for the default of ``HADOOP_CONF_DIR``."""
    properties: Properties = ()
    timeout: float = 60
    umask: int = 0o022

    @property
    def name(self) -> str:
        """The nameservice, or the one NameNode's ``host:port``."""
        properties = dict(self.properties)
        scheme, _, default = properties.get("fs.defaultFS", "").partition("://")
        if not self.authority and scheme != "hdfs":
            raise InputError(
                "An hdfs:/// URL means the default file system, and Hadoop's configuration names no HDFS as that. "
                "Set HADOOP_CONF_DIR, or put the NameNode's host in the URL."
            )
        name = self.authority or default.partition("/")[0]
        return name if ":" in name or f"dfs.ha.namenodes.{name}" in properties else f"{name}:{_DEFAULT_PORT}"

    @property
    def namenodes(self) -> list[str]:
        """A nameservice's ids for them. A lone NameNode has none."""
        return dict(self.properties).get(f"dfs.ha.namenodes.{self.name}", "").replace(",", " ").split()

    @property
    def uses_kerberos(self) -> bool:
        return dict(self.properties).get("hadoop.security.authentication", "").lower() == "kerberos"

    @property
    def client(self) -> Client:
        return _shared_client(self, os.getpid())

    def connect(self) -> Client:
        # hdfs-native would keep trying for minutes. A nameservice gets half the timeout to fail over.
        rounds = max(2, int(self.timeout / 2))
        properties = dict(self.properties) | {
            "dfs.client.failover.max.attempts": str(rounds * len(self.namenodes) or 1),
            "dfs.client.failover.sleep.max.millis": "1000",
            "dfs.client.failover.random.order": "false",
        }
        if _KEY_PROVIDER in properties and (tokens := job_tokens("kms-dt")):
            from nearkin.storage.hdfs.key_relay import relay

            token = next((token for token in tokens if token.service == properties[_KEY_PROVIDER]), tokens[0])
            properties[_KEY_PROVIDER] = relay(properties[_KEY_PROVIDER], token, self.timeout / 2, os.getpid())
        return self._connect_to_nameservice(properties) if self.namenodes else self._connect_to_host(properties)

    def ask(self, url: str, request: Callable[[Client], Answer]) -> Answer:
        """A request to the NameNode, which is repeated through a failover. Doing it twice must do no harm."""
        give_up = time.monotonic() + 1.5 * self.timeout
        while True:
            try:
                return self.call(url, lambda: request(self.client))
            except UnansweredError:
                if not self.namenodes or time.monotonic() > give_up:
                    raise
            time.sleep(_PAUSE_SECONDS)

    def call(self, url: str, request: Callable[[], Answer]) -> Answer:
        """hdfs-native would wait for ever on a server that hangs."""
        answer = in_background(request)
        if not wait([answer], self.timeout).done:
            _shared_client.cache_clear()
            raise unreachable(url, f"no answer in {self.timeout:g} seconds", UnansweredError)
        error = answer.exception()
        # A panic in its Rust code is no Exception.
        if error and (isinstance(error, OSError | RuntimeError) or not isinstance(error, Exception)):
            raise native_error(url, error, kerberos=self.uses_kerberos) from None
        return answer.result()

    def _connect_to_host(self, properties: dict[str, str]) -> Client:
        if self.authority and ":" not in self.authority:
            try:
                socket.getaddrinfo(self.authority, None)
            except socket.gaierror:
                raise OSError(
                    f"{self.authority} is neither a known host nor a nameservice of Hadoop's configuration. "
                    "Is HADOOP_CONF_DIR set?"
                ) from None
        return Client(f"hdfs://{as_in_token(self.name)}", properties)

    def _connect_to_nameservice(self, properties: dict[str, str]) -> Client:
        """hdfs-native tries the NameNodes in order, and never gets past one that hangs. So each gets to be first."""
        clients: dict[Future[object], Client] = {}
        for first in range(len(self.namenodes)):
            order = ",".join(self.namenodes[first:] + self.namenodes[:first])
            client = Client(f"hdfs://{self.name}", properties | {f"dfs.ha.namenodes.{self.name}": order})
            clients[in_background(partial(client.get_file_info, "/"))] = client
            if wait(clients, _HEAD_START_SECONDS, FIRST_COMPLETED).done:
                break
        answered = wait(clients, None, FIRST_COMPLETED).done.pop()
        # The root may be denied, or absent behind a router. A NameNode that says so has answered.
        if (error := answered.exception()) and isinstance(native_error("", error, kerberos=True), ConnectionError):
            raise error
        return clients[answered]


@cache
def _shared_client(hdfs: Hdfs, process: int) -> Client:
    """A client's threads don't survive a fork, so each process has its own."""
    return hdfs.connect()


def in_background(call: Callable[[], Answer]) -> Future[Answer]:
    """A call that hangs can be left behind. A pool's thread would keep the process from ending."""
    answer: Future[Answer] = Future()

    def run() -> None:
        try:
            answer.set_result(call())
        except BaseException as error:
            answer.set_exception(error)

    Thread(target=run, name="nearkin-hdfs", daemon=True).start()
    return answer
