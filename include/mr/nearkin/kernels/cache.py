"""The user's cache of compiled code. Any of its files may be missing or damaged."""

import os
from pathlib import Path

from xxhash import xxh3_128_hexdigest


def _folder() -> Path:
    """Outside the install, which may be read-only."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "nearkin"  # noqa: PTH111
    return Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache) / "kernels"


def sealed(saved: bytes, key: str) -> bytes:
    return xxh3_128_hexdigest(key.encode() + saved).encode() + b" " + saved


def undamaged(contents: bytes, key: str) -> bytes | None:
    saved = contents.partition(b" ")[2]
    return saved if contents == sealed(saved, key) else None


FOLDER = _folder()
