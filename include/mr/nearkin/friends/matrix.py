"""One sparse matrix of all that connects users. Tasks map it into memory, and never hold it.

User u has the rows ``KINDS * u + kind``, and item i has the row ``KINDS * users + i``. Columns ascend in each row.

| row | columns | values |
|---|---|---|
| a user's ``FRIENDS`` | users, or those followed | 1 / ln(the row's length): the user's worth as a mutual friend |
| a user's ``INTERESTS`` | items' rows | ln(1 + weight), over the length of the user's vector of those |
| a user's ``EXCLUDED``, ``HELD_OUT`` and ``FOLLOWERS`` | users | 1 |
| an item's | users | the same as in those users' interests |

So a user's friends times the matrix is Adamic-Adar, and a user's interests times the matrix is the cosine.
If links have times, every entry has one: the second of its first row, or minus infinity.
"""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from nearkin.arrays import Array
from nearkin.contract.task import Task
from nearkin.kernels.chance import chance
from nearkin.kernels.sparse import Rows

KINDS = 5
FRIENDS, INTERESTS, EXCLUDED, HELD_OUT, FOLLOWERS = range(KINDS)

INDEX = "index"
"""The file of all ids: a block of ``users`` and ``items``, each in order. An id's position there is its number."""

MATRIX = "matrix-"
_FILES = {"columns": np.uint32, "offsets": np.int64, "values": np.float64, "when": np.float64}


def matrix_files(prefix: str = "", *, timed: bool) -> list[str]:
    """The names of a matrix's files, in the order in which ``Matrix.open`` takes them."""
    return [prefix + MATRIX + name for name in _FILES if timed or name != "when"]


def link_chance(users: Array, others: Array, directed: bool, seed: int) -> Array:
    """A seeded random number from 0 up to 1 for each link, by which links are held out.

    It is the same from both ends of a friendship. A follow and its return are two links.
    """
    return (
        chance(users, others, seed) if directed else chance(np.minimum(users, others), np.maximum(users, others), seed)
    )


@dataclass(frozen=True)
class Matrix:
    """The matrix, memory-mapped."""

    rows: Rows
    times: Array | None
    """For each entry of ``rows``, in seconds since 1970. None if links have no times."""
    directed: bool
    """Whether the links are follows."""

    @classmethod
    def open(cls, files: Iterable[memoryview], users: int, directed: bool) -> "Matrix":
        """Map the work's files, given in name order. With only profiles there are none, and every row is empty."""
        views = [np.frombuffer(view, kind) for view, kind in zip(files, _FILES.values(), strict=False)]
        rows = Rows(views[1], views[0], views[2]) if views else Rows.empty(KINDS * users)
        return cls(rows, next(iter(views[3:]), None), directed)

    @property
    def toward(self) -> int:
        """The kind of row that holds the links to its user."""
        return FOLLOWERS if self.directed else FRIENDS

    def times_of(self, kind: int, users: Array) -> Rows:
        """As ``of``, with the entries' times as their values."""
        assert self.times is not None
        return self.rows.with_values(self.times).take(KINDS * users.astype(np.int64) + kind)

    def of(self, kind: int, users: Array) -> Rows:
        """The row of that kind of each of the users."""
        return self.rows.take(KINDS * users.astype(np.int64) + kind)

    def lengths(self, rows: Array) -> Array:
        """The number of entries in each of these rows."""
        lengths: Array = self.rows.offsets[1:][rows] - self.rows.offsets[rows]
        return lengths

    def counts(self, kind: int, users: Array) -> Array:
        """The number of entries in each user's row of that kind, such as the user's count of friends."""
        return self.lengths(KINDS * users.astype(np.int64) + kind)


def write_matrix(
    parts: Iterable[tuple[Rows, Array | None]], users: int, task: Task, *, timed: bool, prefix: str = ""
) -> None:
    """Write the matrix's files from consecutive ranges of its rows, each with its entries' times or None.

    Links come with the value 1, and interests with ln(1 + weight). They are scaled here, as the table above says.
    """
    norms = np.ones(users)
    first = 0
    written = 0
    with ExitStack() as stack:
        names = matrix_files(prefix, timed=timed)
        columns, offsets, values, *when = (stack.enter_context(task.create(name)) for name in names)
        offsets.write(np.int64(0).tobytes())
        for part, times in parts:
            task.heartbeat()
            of_users = int(np.clip(KINDS * users - first, 0, part.height))
            own = part.part(0, of_users)
            fans = part.part(of_users, part.height)
            divisors = np.ones((of_users // KINDS, KINDS))
            divisors[:, FRIENDS] = np.log(np.maximum(own.lengths[FRIENDS::KINDS], 2))
            divisors[:, INTERESTS] = np.sqrt(own.with_values(own.values**2).sums()[INTERESTS::KINDS])
            norms[first // KINDS :][: len(divisors)] = divisors[:, INTERESTS]
            offsets.write((part.offsets[1:] + written).data)
            columns.write(part.columns.data)
            values.write((own.values / own.spread(divisors.ravel())).data)
            values.write((fans.values / norms[fans.columns]).data)
            if times is not None:
                when[0].write(times.data)
            first = first + part.height
            written = written + len(part.columns)
