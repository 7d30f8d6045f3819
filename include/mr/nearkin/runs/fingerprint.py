"""Names work after everything that it depends on."""

import hashlib
import json
from functools import cache

from nearkin.packages import digest_of


def fingerprint(*depends_on: object) -> str:
    """A digest of these values and of the package's source."""
    text = json.dumps([code_version(), *depends_on], sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:24]


@cache
def code_version() -> str:
    """A digest of the package's source, so that changed code never reuses old work."""
    return digest_of(["nearkin"])
