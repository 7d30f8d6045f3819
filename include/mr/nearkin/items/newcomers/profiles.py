"""Reads ``profiles/``, from a result or from work."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from nearkin.contract.block import Block
from nearkin.formats.matching import match_places
from nearkin.items.newcomers.tastes import Tastes
from nearkin.items.tables import PEOPLE, TASTES
from nearkin.kernels.sparse import Rows


@dataclass(frozen=True)
class Profiles:
    tastes: Tastes
    users: pa.Array
    """Those who have a profile and no history."""
    values: Rows
    """For each of the ``users``, and then an empty row."""

    @classmethod
    def open(cls, view: Callable[[str], memoryview]) -> Self:
        tastes, people = (Block.from_bytes(view(name)) for name in (TASTES, PEOPLE))
        values = Rows.of_ones(np.append(people["offsets"], people["offsets"][-1]), people["values"])
        return cls(Tastes.of(tastes), people.arrow("users"), values)

    def values_of(self, users: pa.Array) -> Rows:
        """A row for each, which is empty for anyone else."""
        return self.values.take(np.minimum(match_places(users, self.users), len(self.users)))
