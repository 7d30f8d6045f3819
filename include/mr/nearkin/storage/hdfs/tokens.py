"""The delegation tokens that YARN gives a container, which has no Kerberos ticket."""

import base64
import io
import os
import socket
from dataclasses import dataclass, field
from pathlib import Path

_WRITABLE_FORMAT = b"HDTS\0"


@dataclass(frozen=True)
class Token:
    kind: str
    service: str
    encoded: str = field(repr=False)
    """The whole token, as Hadoop's web services take it."""


def job_tokens(kind: str) -> list[Token]:
    """Those of one kind. Outside a container there are none."""
    file = Path(os.environ.get("HADOOP_TOKEN_FILE_LOCATION", ""))
    content = file.read_bytes() if file.is_file() else b""
    stream = io.BytesIO(content)
    if stream.read(len(_WRITABLE_FORMAT)) != _WRITABLE_FORMAT:
        return []
    tokens = []
    for _ in range(_number(stream)):
        _alias = stream.read(_number(stream))
        start = stream.tell()
        _identifier, _password, its_kind, service = (stream.read(_number(stream)) for _ in range(4))
        encoded = base64.urlsafe_b64encode(content[start : stream.tell()]).rstrip(b"=")
        tokens.append(Token(its_kind.decode(), service.decode(), encoded.decode()))
    return [token for token in tokens if token.kind == kind]


def as_in_token(address: str) -> str:
    """A NameNode's ``host:port`` as its token spells it, which hdfs-native must match. By default that is by IP."""
    services = [token.service for token in job_tokens("HDFS_DELEGATION_TOKEN")]
    if not services or address in services:
        return address
    wanted = _endpoints(address)
    return next((service for service in services if _endpoints(service) & wanted), address)


def _endpoints(address: str) -> set[object]:
    host, _, port = address.rpartition(":")
    try:
        return {found[4] for found in socket.getaddrinfo(host, int(port), type=socket.SOCK_STREAM)}
    except (OSError, ValueError):  # as for the token of a nameservice
        return set()


def _number(stream: io.BytesIO) -> int:
    """Hadoop's variable-length integer, here never negative."""
    first = int.from_bytes(stream.read(1), signed=True)
    return first if first >= 0 else int.from_bytes(stream.read(-112 - first))
