"""Looks at HDFS through an Airflow connection, as sensors do. Only absence reads as "not there"."""

# The provider, which brings hdfs, needs a compiler, so types are also checked where it is not installed.
# mypy: disable-error-code="import-not-found, import-untyped, arg-type, misc, override"

import errno
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Self

from airflow.sdk import BaseHook, conf
from airflow.sdk.exceptions import AirflowNotFoundException
from hdfs import HdfsError, InsecureClient
from requests import Session
from requests.exceptions import SSLError

from nearkin.errors import InputError
from nearkin.storage import Entry
from nearkin.storage.hdfs.client import in_background
from nearkin.storage.hdfs.errors import remote_error, unreachable
from nearkin.storage.hdfs.location import HdfsLocation, hdfs_entry

_DEFAULT_PORT = 9870
_DEFAULT_TLS_PORT = 9871

# It would log every request, around the one line that says what the sensor waits for.
logging.getLogger("hdfs.client").setLevel(logging.WARNING)


class _NameNode:
    """A client for one host of a connection, whose fields and extras mean what they do to the provider.

    The provider's hook can't serve: its search for a host hangs on a silent one and hides errors, and by default it
    accepts any certificate.
    """

    def __init__(self, connection: Any, host: str) -> None:
        extras, session = connection.extra_dejson, Session()
        uses_tls = str(extras.get("use_ssl") or False).lower() != "false"
        self.address = f"{host}:{connection.port or (_DEFAULT_TLS_PORT if uses_tls else _DEFAULT_PORT)}"
        url = f"{'https' if uses_tls else 'http'}://{self.address}/{connection.schema or ''}".rstrip("/")
        if connection.password is not None:
            session.auth = connection.login, connection.password
        if certificate := extras.get("cert"):
            session.cert = (certificate, extras["key"]) if extras.get("key") else certificate
        session.cookies.update(extras.get("cookies") or {})
        session.headers.update(extras.get("headers") or {})
        # Requests lets REQUESTS_CA_BUNDLE overrule a session's choice, but not a request's.
        session.request = partial(session.request, verify=extras.get("verify", True))  # type: ignore[method-assign]
        if conf.get("core", "security") == "kerberos":
            from hdfs.ext.kerberos import KerberosClient

            self.client = KerberosClient(url, session=session)
        else:
            self.client = InsecureClient(url, user=connection.login, session=session)


class NameNodes:
    """Those of an Airflow connection. The provider's own checks have no timeout, and take "denied" for "absent"."""

    def __init__(self, connection_id: str, timeout: float) -> None:
        self._connection_id = connection_id
        self._timeout = timeout

    def ask(self, url: str, request: Callable[[Any], Any]) -> Any:
        """The answer of the first NameNode that is active. That one is asked first next time."""
        reasons = []
        for node in list(self._nodes):
            try:
                return in_background(partial(request, node.client)).result(self._timeout)
            except HdfsError as error:
                if error.exception not in ("StandbyException", "RetriableException"):
                    raise _as_os_error(url, error) from None
                reasons.append(f"{node.address} is a standby, or is starting")
            except SSLError as error:
                remedy = "set verify in the connection's extras to the file of the cluster's certificate authority"
                reasons.append(f"{node.address}: {error}; if its certificate isn't trusted, {remedy}")
            except OSError as error:
                reasons.append(f"{node.address}: {str(error) or 'timed out'}")
            self._nodes.append(self._nodes.pop(0))
        raise unreachable(url, "; ".join(reasons))

    @cached_property
    def _nodes(self) -> list[_NameNode]:
        try:
            connection: Any = BaseHook.get_connection(self._connection_id)
        except AirflowNotFoundException:
            connection = None
        if connection is None or not connection.host:
            raise InputError(
                f"Sensors watch HDFS through the Airflow connection {self._connection_id}. Add it under Admin, "
                "Connections, with the NameNodes' hosts, separated by commas, and their HTTP port."
            )
        return [_NameNode(connection, host.strip()) for host in connection.host.split(",")]


def _as_os_error(url: str, error: HdfsError) -> OSError:
    message = str(error.message)
    # On HDFS's web interface, a path below a file is an access violation.
    if error.exception == "FileNotFoundException" or "(is not a directory)" in message:
        return FileNotFoundError(errno.ENOENT, "No such file or directory", url)
    if message.startswith("Authentication failure"):
        remedy = "for Kerberos, set Airflow's [core] security = kerberos"
        if conf.get("core", "security") == "kerberos":
            remedy = f"check the ticket with klist {conf.get('kerberos', 'ccache')}, Airflow's [kerberos] ccache"
        return remote_error(url, "AccessControlException", f"WebHDFS refused the login: {remedy}")
    if error.exception == "SecurityException":
        return remote_error(url, "AccessControlException", message)
    return remote_error(url, error.exception or "", message)


@dataclass(frozen=True)
class WatchedLocation(HdfsLocation):
    namenodes: NameNodes = field(compare=False)

    @classmethod
    def through(cls, namenodes: NameNodes, location: HdfsLocation) -> Self:
        return cls(location.hdfs, location.path, location.authority, namenodes)

    def stat(self) -> Entry | None:
        try:
            return _entry(self.name, self.namenodes.ask(str(self), lambda client: client.status(str(self.path))))
        except FileNotFoundError:
            return None

    def entries(self) -> list[Entry]:
        try:
            children = self.namenodes.ask(str(self), lambda client: client.list(str(self.path), status=True))
        except FileNotFoundError:
            return []
        return sorted((_entry(name, status) for name, status in children), key=lambda entry: entry.name)


def _entry(name: str, status: dict[str, Any]) -> Entry:
    return hdfs_entry(name, status["type"] == "DIRECTORY", status["length"], status["modificationTime"])
