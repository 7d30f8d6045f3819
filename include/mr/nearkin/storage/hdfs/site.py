"""Hadoop's configuration, read as Hadoop reads it. hdfs-native knows neither its includes nor its variables."""

import os
import re
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from xml.etree import ElementTree

from nearkin.errors import InputError

_UMASK = "fs.permissions.umask-mode"
_SHIFTS = {"u": 6, "g": 3, "o": 0}
_RIGHTS = {"r": 4, "w": 2, "x": 1}

# These travel to the nodes in files on HDFS, so they are only what an HDFS client needs, which is never a secret.
_FOR_CLIENTS = (
    "dfs.client.",
    "dfs.data.transfer.protection",
    "dfs.ha.namenodes.",
    "dfs.namenode.kerberos.principal",
    "dfs.namenode.rpc-address.",
    "dfs.nameservices",
    "fs.defaultFS",
    "hadoop.rpc.protection",
    "hadoop.security.authentication",
    "hadoop.security.key.provider.path",
    _UMASK,
)
_XINCLUDE = "{http://www.w3.org/2001/XInclude}"
_VARIABLE = re.compile(r"\$\{(?:env\.(\w+)(?::?-([^${}]*))?|([^${}\s]+))\}")
_DEEPEST = 20

Properties = tuple[tuple[str, str], ...]


def client_properties(overrides: Mapping[str, str]) -> Properties:
    """What the site's files and these properties, which overrule them, say to a client of HDFS."""
    home = os.environ.get("HADOOP_HOME")
    folder = os.environ.get("HADOOP_CONF_DIR") or (home and f"{home}/etc/hadoop")
    files = [Path(folder, name) for name in ("core-site.xml", "hdfs-site.xml")] if folder else []
    versions = tuple((file, file.stat().st_mtime_ns) for file in files if file.is_file())
    return _client_properties(versions, tuple(overrides.items()))


@cache
def _client_properties(files: tuple[tuple[Path, int], ...], overrides: Properties) -> Properties:
    """Remembered until a file changes, since a plan locates each of thousands of files."""
    values: dict[str, str] = {}
    final: dict[str, str] = {}
    for file, _modified in files:
        for entry in _entries(file, depth=0):
            name, value, is_final = (
                entry.findtext(part, entry.get(part, "")).strip() for part in ("name", "value", "final")
            )
            if value:
                values[name] = value
                if is_final == "true":
                    final.setdefault(name, value)
    values |= final | dict(overrides)
    return tuple((name, _expanded(values[name], values)) for name in sorted(values) if name.startswith(_FOR_CLIENTS))


def _entries(file: Path, depth: int) -> Iterator[ElementTree.Element]:
    def within(element: ElementTree.Element) -> Iterator[ElementTree.Element]:
        if element.tag == "property":
            yield element
            return
        if element.tag == f"{_XINCLUDE}include":
            included = file.parent / re.sub("^file:(//)?", "", element.get("href", ""))
            if included.is_file() or element.find(f"{_XINCLUDE}fallback") is None:
                yield from _entries(included, depth + 1)
                return
        for child in element:
            yield from within(child)

    if depth > _DEEPEST:
        raise InputError(f"Can't read Hadoop's configuration {file}: it includes itself.")
    try:
        return within(ElementTree.parse(file).getroot())
    except (OSError, ElementTree.ParseError) as error:
        raise InputError(f"Can't read Hadoop's configuration {file}: {error}.") from None


def _expanded(text: str, values: Mapping[str, str]) -> str:
    """``${name}`` is another property and ``${env.NAME:-default}`` a variable. One that isn't set stays as it is."""

    def meaning(found: re.Match[str]) -> str:
        variable, default, name = found.groups()
        value = (os.environ.get(variable) or default) if variable else values.get(name)
        return found[0] if value is None else value

    for _ in range(_DEEPEST):
        text = _VARIABLE.sub(meaning, text)
    return text


def umask(properties: Properties) -> int:
    """In HDFS it is the client that applies it, and hdfs-native doesn't.

    It is octal, or the rights that stay: ``u=rwx,g=rx,o=``.
    """
    text = dict(properties).get(_UMASK, "022").strip()
    if re.fullmatch("0?[0-7]{1,3}", text):
        return int(text, 8)
    allowed = 0
    for clause in text.split(","):
        if not (match := re.fullmatch(r"\s*([ugoa]*)=([rwx-]*)\s*", clause)):
            raise InputError(f"Hadoop's {_UMASK} can't be {text!r}. Write it as 027, or as u=rwx,g=rx,o=.")
        rights = sum(bit for letter, bit in _RIGHTS.items() if letter in match[2])
        for who in (match[1] or "a").replace("a", "ugo"):
            allowed |= rights << _SHIFTS[who]
    return 0o777 & ~allowed
