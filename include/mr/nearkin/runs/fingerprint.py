"""Names work after everything that it depends on."""

import hashlib
import json
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable


def fingerprint(*depends_on: object) -> str:
    text = json.dumps([code_version(), *depends_on], sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:24]


@cache
def code_version() -> str:
    """A digest of the package's source, so that changed code never reuses old work."""
    digest = hashlib.sha256()

    def add(folder: Traversable) -> None:
        for child in sorted(folder.iterdir(), key=lambda child: child.name):
            if child.name.endswith(".py"):
                digest.update(child.name.encode() + child.read_bytes())
            elif child.name != "__pycache__" and child.is_dir():
                add(child)

    add(files("nearkin"))
    return digest.hexdigest()[:24]
