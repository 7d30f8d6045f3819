"""Which rows of a result the user asks for."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import pyarrow as pa

Selected = tuple[str, Iterable[pa.Table]]
"""A table's name, and its chosen rows in order."""


@dataclass(frozen=True)
class Selection:
    table: str | None = None
    user: str | None = None
    item: str | None = None
    limit: int | None = None
    """No more than this many lines will be read."""
    whole: bool = False
    """Every row is wanted, even of a table so long that ``show`` prints only its start."""
    tell: Callable[[str], None] = lambda _: None
    """Takes what the reader should know of the rows, such as that they aren't the user's own."""
