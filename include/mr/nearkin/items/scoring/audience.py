"""A partition's users, with all that decides what each may be offered."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import pyarrow as pa

from nearkin.arrays import offsets_of, to_arrow
from nearkin.contract.block import Block
from nearkin.items.model.vectors import never_again, owned, spread_out
from nearkin.items.scoring.pairs import read_pairs
from nearkin.kernels.sparse import Rows, beside
from nearkin.storage import Location


@dataclass(frozen=True)
class Audience:
    """What is needed to make the lists of a partition's users. Each field has a row a user."""

    ratings: Rows
    left_out: Rows
    """An entry if the user gets no list."""
    had: Rows
    banned: Rows
    """By the user's own rows."""
    excluded: Rows

    @classmethod
    def of(
        cls, vectors: Block, ratings: Rows, excluded: Location | None, item_count: int, keep_owned: bool
    ) -> tuple[pa.Array, Self]:
        """The ids of a partition's users, and their audience. Exclusions may bring in users that the vectors lack."""
        users = vectors.arrow("users")
        marks = vectors["left_out"] if "left_out" in vectors else np.zeros(len(users), np.uint8)
        left_out = Rows.of_ones(offsets_of(marks), np.flatnonzero(marks))
        rows = [ratings, left_out, beside(owned(vectors)), beside(never_again(vectors, keep_owned))]
        if excluded is not None and "users" in (routed := Block.read(excluded)):
            everyone = routed.arrow("users")
            users, rows = everyone, [one._replace(offsets=spread_out(one.offsets, users, everyone)) for one in rows]
        pairs = read_pairs(excluded, len(users))
        return users, cls(*rows, pairs.where(pairs.columns < item_count))  # type: ignore[call-arg]

    def only(self, users: pa.Array, chosen: Location | None) -> tuple[pa.Array, Self]:
        """The ids and the audience of just those users who have a pair in the routed file ``chosen``."""
        rows = np.flatnonzero(read_pairs(chosen, len(users)).lengths)
        return users.take(to_arrow(rows)), type(self)(*(one.take(rows) for one in self._all))

    def part(self, first: int, last: int) -> Self:
        """The users from ``first`` up to ``last``."""
        return type(self)(*(one.part(first, last) for one in self._all))

    @property
    def _all(self) -> list[Rows]:
        return [getattr(self, one.name) for one in fields(self)]
