"""Files and folders, on this machine, on HDFS or in a bucket, behind one interface."""

import re
from collections.abc import Callable, Mapping

from nearkin.errors import InputError
from nearkin.extras import needing
from nearkin.storage.buckets.login import LogIn, Login
from nearkin.storage.local import LocalLocation
from nearkin.storage.location import Access, Entry, Location

__all__ = ["Access", "Entry", "Locate", "Location", "is_url", "locate"]

Locate = Callable[[str], Location]

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://")


def is_url(path: str) -> bool:
    return _SCHEME.match(path) is not None


def locate(
    path: str, properties: Mapping[str, str] | None = None, timeout: float = 60, log_in: LogIn = Login
) -> Location:
    """The location that a path or URL names. The other arguments say how HDFS or a bucket is reached."""
    if path.startswith("hdfs://"):
        with needing("An hdfs:// path", "hdfs"):
            from nearkin.storage.hdfs import HdfsLocation

        return HdfsLocation.of(path, properties or {}, timeout)
    if path.startswith(("s3://", "gs://")):
        from nearkin.storage.buckets.location import BucketLocation

        return BucketLocation.of(path, log_in)
    if is_url(path):
        raise InputError(
            f"Can't open {path.split('://')[0]}:// URLs. Give a local path, or an hdfs://, s3:// or gs:// URL."
        )
    return LocalLocation.of(path)
