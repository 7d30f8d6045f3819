"""What a signal is given, and what it gives."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np
import pyarrow as pa

from nearkin.arrays import Array
from nearkin.contract.block import Block
from nearkin.items.model.definition import Model
from nearkin.items.model.preferences import for_scoring, steps_back
from nearkin.items.model.vectors import in_item_order
from nearkin.items.scoring.lists import Scorer
from nearkin.kernels.numbering import ABSENT
from nearkin.kernels.sparse import Accumulator, Rows
from nearkin.ranking.candidates import Scores

_STEP_FACTOR = 0.7
_RECENT_STEPS = 10


@dataclass(frozen=True)
class About:
    """What the input has."""

    item_count: int
    now: int | None
    """None without times."""
    keep_owned: bool
    event_names: list[str]
    has_catalogue: bool


@dataclass(frozen=True)
class Users:
    """Some users' pasts, with a row each. Without times, all times and steps are 0."""

    ratings: Rows
    """In item order, as are the next three."""
    weights: Rows
    """What each counts for under the model."""
    times: Rows
    steps: Rows
    """How many steps the user has taken since."""
    row_times: Rows
    """Every row, repeats too, the oldest first. Only with events or with ``keep_owned``."""
    row_events: Rows

    @classmethod
    def of(cls, vectors: Block, history: Block | None, model: Model) -> Self:
        weights = for_scoring(vectors, model, order := in_item_order(vectors))
        times, steps = np.zeros(len(order), np.int64), np.zeros(len(order), np.float32)
        if "times" in vectors:
            times = vectors["times"][order]
            steps = steps_back(weights.offsets, times)
        by_item = vectors["ratings"][order], weights.values, times, steps
        rows = [Rows.empty(weights.height)] * 2
        if history is not None:
            rows = [Rows(history["offsets"], history["items"], history[name]) for name in ("times", "events")]
        return cls(*map(weights.with_values, by_item), *rows)

    def take(self, rows: Array) -> Self:
        return type(self)(*(getattr(self, field.name).take(rows) for field in fields(self)))

    @property
    def count(self) -> int:
        return self.ratings.height

    @cached_property
    def had(self) -> Rows:
        return Rows.of_ones(*self.ratings[:2])

    @cached_property
    def recent(self) -> Rows:
        """The items of the last steps, each step back counting less."""
        recent = self.steps.where(self.steps.values < _RECENT_STEPS)
        return recent.with_values(np.float64(_STEP_FACTOR) ** recent.values)

    @property
    def last(self) -> Rows:
        return self.had.where(self.steps.values == 0)


@dataclass(frozen=True)
class Everyone:
    """For ``Signal.summarise``."""

    about: About
    partitions: Callable[[], Iterator[Users]]
    items_had: Callable[[], Iterator[tuple[Array, Array]]]
    """Only the offsets and the columns of each partition's ``had``, which cost far less."""
    catalogue: Callable[[], Mapping[str, pa.Array]]
    """Each column as text, a row an item. An item that the catalogue lacks has empty text."""
    threads: Callable[[], int]
    """How many it may keep busy now."""


class Reasons(NamedTuple):
    """For each listed item: the number of a phrase, and the item that the phrase names or ``ABSENT``."""

    phrases: Array
    items: Array

    @classmethod
    def plain(cls, phrases: Array) -> "Reasons":
        return cls(phrases, np.full(len(phrases), ABSENT))

    @classmethod
    def naming(cls, items: Array) -> "Reasons":
        """Phrase 1 where there is an item to name."""
        return cls(items != ABSENT, items)


@dataclass(frozen=True)
class Signal:
    """Only the rows that the stage is given may reach it: they are all that was known at ``about.now``."""

    name: ClassVar[str]
    phrases: ClassVar[tuple[str, ...]]
    """Why it raised a score. ``{}`` stands for an item. The first holds for any item, and for a lowered score."""
    matrices: ClassVar[Mapping[str, Model]] = {}
    """The models whose columns it needs, by a name that other signals may share."""

    about: About
    tables: Block
    """What ``summarise`` gave."""
    columns: Mapping[str, Rows]
    """Of every signal's ``matrices``."""
    model: Scorer
    accumulator: Accumulator

    @classmethod
    def applies(cls, about: About) -> bool:
        return True

    @classmethod
    def summarise(cls, everyone: Everyone) -> Block | None:
        """Whatever it needs to know of the items. Sums run in user order, whatever the partitions."""
        return None

    def scores(self, users: Users) -> dict[str, Scores]:
        return {}

    def features(self, users: Users, candidates: Rows) -> dict[str, Array]:
        """Finite numbers, one for each candidate."""
        return {}

    def reasons(self, users: Users, listed: Rows) -> Reasons:
        return Reasons.plain(np.zeros(len(listed.columns), np.int32))
