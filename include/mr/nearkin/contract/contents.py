"""What a pipeline's results hold, declared so that guards, comparisons and erasure know no pipeline by name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self

Counters = Mapping[str, Mapping[str, int]]
"""By stage."""

RECENT_DAYS = "recent_days"
"""The name of the fact that holds a ``RecentDays``."""
DAYS_BACK = 56


@dataclass(frozen=True)
class Figures:
    users: int
    """Those who are served: who have a list, a group or a vector."""
    input_rows: Mapping[str, int]
    """By path setting. Each is guarded alone, so that a large input can't hide the loss of a small one."""
    rows: int
    """Of the main table."""
    coverage: float | None = None
    """The share of what could be listed that is on some list."""
    concentration: float | None = None
    """How much of the lists goes to the most popular, from 0 to 1."""
    breadth: Mapping[str, int | None] = field(default_factory=dict)
    """Counts whose collapse would harm users, each by the words that follow "The number of"."""
    matched: Mapping[str, float | None] = field(default_factory=dict)
    """Shares of one input's ids that another input has, each by the words that follow "90% of"."""


@dataclass(frozen=True)
class Contents:
    main_table: str
    shape: Literal["lists", "pairs", "groups"]
    """Of the main table: ranked lists in user order, pairs with the nearest first, or a group a user in user order."""
    compared: tuple[str, str]
    """Its columns of the user, and of what the user is given."""
    figures: Callable[[Counters], Figures]
    """It also reads the counters of earlier releases, which may lack the newer ones."""
    user_columns: tuple[str, ...]
    """The names of the columns that hold users' ids, in whichever table."""
    id_columns: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """For each kind of id, such as ``user``: a table and the column of such ids by which it is sorted."""
    user_blocks: tuple[str, ...] = ()
    """How the names start of the parts that are a block of ``users``, with their entries by ``offsets``."""
    drawings: tuple[str, ...] = ()
    """The tables that show users without naming them, such as images."""
    user_reports: tuple[str, ...] = ()
    """The keys of stages' reports whose value is a user's id."""


@dataclass(frozen=True)
class KnownIds:
    """How many of the ids in one column of the run's day were seen before. It is measured on a sample of rows."""

    distinct: int
    """Ids in the sample."""
    rows_by_age: list[int]
    """The sampled rows, by how many days ago their id was first seen. At 0 are those whose id is new."""
    rows_known_as_other: int
    """The sampled rows whose id was seen before in the other column."""


@dataclass(frozen=True)
class RecentDays:
    """What a reader of rows reports to the guards about its input's last days. It holds counts, and no ids."""

    source: str
    """The path setting."""
    rows_by_age: list[int]
    """Of the run's day, the day before it, and so on, as far as the input or ``DAYS_BACK`` reaches."""
    ids: dict[str, KnownIds]
    """By what the column holds, such as ``user``. Empty if the day has no rows, or is the first."""
    distinct_pairs: int | None = None
    """Of the two ids, among the day's rows. It is counted only on a day so small that its size may swing by chance."""

    @classmethod
    def of(cls, saved: dict[str, Any]) -> Self:
        ids = {role: KnownIds(**one) for role, one in saved["ids"].items()}
        return cls(saved["source"], saved["rows_by_age"], ids, saved["distinct_pairs"])


def share(part: int | None, whole: int) -> float | None:
    return round(part / whole, 4) if part is not None and whole else None
