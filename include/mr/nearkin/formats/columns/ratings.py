"""Reads rows of a user and a second id, with whatever rating, time, event and basket they have."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from datetime import datetime
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Array, to_arrow, to_numpy
from nearkin.contract.settings import Header, IdType
from nearkin.formats.bad_rows import BadRows
from nearkin.formats.columns.columns import Columns, listed
from nearkin.formats.columns.evidence import RATING_EVENT
from nearkin.formats.columns.roles import RATINGS, Positions, Roles, is_event_value
from nearkin.formats.conditions import Condition
from nearkin.formats.matching import text_array
from nearkin.formats.table import BadValueError, Batch, InputTable, Kind, Period, Span
from nearkin.formats.times import Times, with_clocks
from nearkin.formats.values import is_missing, to_numbers, to_text

_KINDS: dict[str, Kind] = {"user": "id", "item": "id", "rating": "number", "time": "time", "basket": "id"}
# Enough for any zone, and for a clock that is a little wrong.
_FUTURE_SECONDS = 2 * 86_400


@dataclass(frozen=True)
class Ratings:
    users: pa.Array
    items: pa.Array
    ratings: Array | None
    times: Array | None

    def where(self, kept: Array) -> Self:
        mask, columns = to_arrow(kept), {one.name: getattr(self, one.name) for one in fields(self)}
        given = {name: column for name, column in columns.items() if column is not None}
        return replace(
            self, **{name: one.filter(mask) if isinstance(one, pa.Array) else one[kept] for name, one in given.items()}
        )


@dataclass(frozen=True)
class Events(Ratings):
    """An event's weight is in its rating. For guests, ``users`` are nulls."""

    events: pa.Array | None = None
    """Names in lower case."""
    baskets: pa.Array | None = None
    """With nulls."""
    values: Array | None = None
    """What each row is worth. It may be negative, as for a return."""
    quantities: Array | None = None
    """Where ``--returns`` goes by a column of them."""


@dataclass
class Sorted:
    """The rows of one batch."""

    rows: Events
    guests: Events | None
    """Those that have a basket."""
    returns: Events | None
    """Those of users that pass ``--returns``, whatever the other filters say."""
    counters: Counter[str]
    events: Counter[str]
    """How many rows of each passed ``--where``."""


@dataclass(frozen=True)
class Choices:
    """What the user says of a file's columns and rows."""

    roles: Roles = RATINGS
    columns: Mapping[str, str] | None = None
    """For each role, by its word: a column's name, or its number from 1."""
    header: Header = "auto"
    where: Sequence[Condition] = ()
    where_option: str = "--where"
    weights: Mapping[str, float] | None = None
    """Of the events to keep."""
    value: Sequence[str] = ()
    """The columns whose product is a row's value."""
    returns: Sequence[Condition] | None = None
    """What a row that takes a purchase back passes. None for rows that can't be purchases."""
    splits_lists: bool = True
    """Whether text that lists several items is split, or is one id as it is written."""
    keeps_first_row: bool = False
    """For blocks: a first row that only looks like a header still counts, and a real one matches nobody."""


@dataclass(frozen=True)
class RatingsFile:
    columns: Columns
    positions: Positions
    choices: Choices
    conditions: Sequence[tuple[int, Condition]] = ()
    factors: Sequence[int] = ()
    """The positions of the columns of ``Choices.value``."""
    returns: Sequence[tuple[int, Condition]] = ()
    quantity: int | None = None
    """The position of the quantities. Without ``returns`` the negative ones are only counted."""
    latest: int | None = field(default=None, compare=False)
    """The instant after which a time can't be right."""

    @property
    def table(self) -> InputTable:
        return self.columns.table

    def settled(self) -> Self:
        """With all decided that reading takes, and without the table's sample."""
        file = replace(self, columns=self.columns.settled(self.kinds))
        if "time" not in self.positions:
            return file
        latest, first = int(time.time() + _FUTURE_SECONDS) * 10**9, self.columns.sample(self.positions["time"])[:3]
        # Data whose dates were shifted to hide its people may lie in the future altogether.
        with suppress(BadValueError):
            if len(first) == 3 and (file.times.instants(text_array(first), "UTC") > latest).all():
                return file
        return replace(file, latest=latest)

    def describe(self) -> str:
        columns, words = self.columns, {**self.choices.roles.words, "clock": "time of day"}
        used = ", ".join(f"{words[role]} = {columns.label(at)}" for role, at in self.positions.items())
        unused = [
            columns.label(at) for at in range(columns.width) if at not in (*self.positions.values(), *self.factors)
        ]
        used += f", value = {' * '.join(map(columns.label, self.factors))}" if self.factors else ""
        is_unrated = "rating" in words.keys() - self.positions and not (
            self.choices.roles.between_users or self.choices.weights
        )
        unrated = f"; every {words['rating']} is 1" if is_unrated else ""
        lists = "; a cell may list several items" if columns.listed else ""
        numbers = sorted(
            blank for blank in columns.blanks.get(self.positions["user"], ()) if blank.lstrip("-").isdigit()
        )
        guests = "".join(f"; user {number} stands for guests" for number in numbers)
        left_out = f"; left out: {listed(unused)}" if unused else ""
        return f"{used}{'' if columns.header else ' (no header)'}{lists}{guests}{unrated}{left_out}"

    def within(self, start: datetime | None, stop: datetime) -> Self:
        """For a run that leaves out the rows from ``stop`` on, and wants only who had what before ``start``."""
        if "time" not in self.positions:
            return self
        at = self.positions
        wanted = [*(at[role] for role in ("user", "item", "event") if role in at), *(at for at, _ in self.conditions)]
        period = Period(at["time"], start, stop, self.times.digits, list(dict.fromkeys(wanted)))
        table = self.table if "clock" in at else self.table.within(period)
        return replace(self, columns=replace(self.columns, table=table), latest=None)

    def read(self, span: Span, id_type: IdType, timezone: str, bad_rows: BadRows | None = None) -> Iterator[Events]:
        """The rows of users that pass the filters."""
        return (
            one.rows
            for one in self.read_sorted(span, id_type, timezone, bad_rows or BadRows(None))
            if len(one.rows.users)
        )

    def read_sorted(self, span: Span, id_type: IdType, timezone: str, bad_rows: BadRows) -> Iterator[Sorted]:
        for batch in self.columns.batches(span, self.kinds, bad_rows.add):
            if sound := bad_rows.sift(batch, partial(self._sort, id_type=id_type, timezone=timezone)):
                yield sound[0]

    @property
    def kinds(self) -> dict[int, Kind]:
        kinds: dict[int, Kind] = {} if self.quantity is None else {self.quantity: "text"}
        kinds |= {at: test.kind for at, test in (*self.conditions, *self.returns)}
        kinds |= dict.fromkeys(self.factors, "number")
        return kinds | {at: _KINDS.get(role, "text") for role, at in self.positions.items()}

    @property
    def times(self) -> Times:
        return (self.columns.times or {})[self.positions["time"]]

    def _sort(self, batch: Batch, id_type: IdType, timezone: str) -> Sorted:
        at, roles, counters, events = self.positions, self.choices.roles, Counter(ROWS_READ=len(batch)), Counter[str]()

        def keep(counter: str, kept: Batch) -> Batch:
            counters[counter] += len(batch) - len(kept)
            return kept

        if self.columns.listed:
            batch = keep("ROWS_WITHOUT_ITEMS", batch.narrowed(to_numpy(batch.columns[at["item"]].is_valid())))
        returns = None
        if self.returns:
            is_return = np.all([self.columns.passes(batch, *test, timezone) for test in self.returns], axis=0)
            returns = self._returns(batch.narrowed(is_return), id_type, timezone)
            batch = keep("ROWS_OF_RETURNS", batch.narrowed(~is_return))
        elif self.quantity is not None:
            counters["NEGATIVE_QUANTITIES"] = _count_negative(batch.columns[self.quantity])
        batch = keep("ROWS_FILTERED_OUT", self.columns.passing(batch, self.conditions, timezone))
        if "event" in at:
            names = pc.utf8_lower(pc.ascii_trim_whitespace(to_text(batch.columns[at["event"]])))
            batch = replace(batch, columns=batch.columns | {at["event"]: names})
            events.update({count["values"]: count["counts"] for count in pc.value_counts(names).to_pylist()})
            if self.choices.weights:
                batch = keep(
                    "ROWS_OF_OTHER_EVENTS", batch.narrowed(to_numpy(pc.is_in(names, text_array(self.choices.weights))))
                )
        if roles.between_users and "rating" in at:
            batch = keep(
                "NEGATIVE_LINKS", batch.narrowed(~batch.convert(at["rating"], roles.words["rating"], _is_negative))
            )
        guests = None
        if not roles.between_users:
            users = batch.convert(at["user"], "user", partial(self.columns.with_nulls, at["user"], id_type))
            batch = replace(batch, columns=batch.columns | {at["user"]: users})
            if users.null_count:
                guests = self._guests(batch.narrowed(to_numpy(users.is_null())), id_type, timezone)
                batch = keep("ROWS_OF_GUESTS", batch.narrowed(to_numpy(users.is_valid())))
        users = batch.convert(at["user"], "user", partial(self.columns.to_ids, at["user"], id_type))
        return Sorted(self._convert(batch, users, id_type, timezone), guests, returns, counters, events)

    def _returns(self, batch: Batch, id_type: IdType, timezone: str) -> Events | None:
        """Those with a user and an item. They have no ratings, events or baskets, so those cells needn't be sound."""
        at = self.positions
        for role in ("user", "item"):
            ids = batch.convert(at[role], role, partial(self.columns.with_nulls, at[role], id_type))
            batch = batch.narrowed(to_numpy(ids.is_valid()))
        if not len(batch):
            return None
        users = batch.convert(at["user"], "user", partial(self.columns.to_ids, at["user"], id_type))
        needed: Positions = {role: at[role] for role in ("user", "item", "time", "clock") if role in at}
        return replace(self, positions=needed)._convert(batch, users, id_type, timezone)

    def _guests(self, batch: Batch, id_type: IdType, timezone: str) -> Events | None:
        """They serve only for baskets, so one with no basket needn't be sound."""
        if (baskets := self._baskets(batch)) is None:
            return None
        batch = batch.narrowed(to_numpy(baskets.is_valid()))
        unrated = {
            at: column
            for at, column in batch.columns.items()
            if at not in (self.positions.get("rating"), self.quantity, *self.factors)
        }
        return self._convert(replace(batch, columns=unrated), pa.nulls(len(batch)), id_type, timezone)

    def _convert(self, batch: Batch, users: pa.Array, id_type: IdType, timezone: str) -> Events:
        at = {role: at for role, at in self.positions.items() if at in batch.columns}
        words, weights = self.choices.roles.words, self.choices.weights
        items = batch.convert(at["item"], words["item"], partial(self.columns.to_ids, at["item"], id_type))
        ratings = times = None
        if "rating" in at and not self.choices.roles.between_users:
            ratings = self._ratings(batch)
        if "time" in at:
            times = batch.convert(at["time"], "time", partial(self._instants, timezone=timezone))
        if times is not None and "clock" in at:
            times = batch.convert(at["clock"], "time of day", partial(with_clocks, times, timezone=timezone))
        events = batch.columns[at["event"]] if "event" in at else None
        if weights and events is not None:
            weighed = np.array(list(weights.values()))[to_numpy(pc.index_in(events, text_array(weights)))]
            ratings = weighed if ratings is None else weighed * ratings
        amounts = self._values(batch), self._quantities(batch)
        return Events(users, items, ratings, times, events, self._baskets(batch), *amounts)

    def _quantities(self, batch: Batch) -> Array | None:
        """A row with an empty cell counts as 1."""
        if not self.returns or self.quantity not in batch.columns:
            return None
        quantities, is_given = np.ones(len(batch)), ~is_missing(batch.columns[self.quantity])
        quantities[is_given] = batch.narrowed(is_given).convert(self.quantity, "quantity", to_numbers)
        return quantities

    def _values(self, batch: Batch) -> Array | None:
        """A row with an empty cell, such as a view with no price, is worth 0."""
        if not self.factors or not batch.columns.keys() >= set(self.factors):
            return None
        values = np.ones(len(batch))
        for at in self.factors:
            is_given = ~is_missing(batch.columns[at])
            values[~is_given] = 0
            values[is_given] *= batch.narrowed(is_given).convert(at, f"value of {self.columns.label(at)}", to_numbers)
        return values

    def _ratings(self, batch: Batch) -> Array:
        """An event that is no rating, such as a view, needs none. A guessed column of values may hold its price."""
        at, word = self.positions["rating"], self.choices.roles.words["rating"]
        if "event" not in self.positions:
            return batch.convert(at, word, to_numbers)
        events = batch.columns[self.positions["event"]].dictionary_encode()
        rated = to_numpy(pc.match_substring_regex(events.dictionary, RATING_EVENT))[to_numpy(events.indices)]
        if self.choices.columns or not is_event_value(self.columns.names[at]):
            rated |= ~is_missing(batch.columns[at])
        ratings = np.ones(len(batch))
        ratings[rated] = batch.narrowed(rated).convert(at, word, to_numbers)
        return ratings

    def _instants(self, column: pa.Array, timezone: str) -> Array:
        instants = self.times.instants(column, timezone)
        if self.latest is not None and instants.max(initial=0) > self.latest:
            row = int((instants > self.latest).argmax())
            raise BadValueError(row, f"{to_text(column[row : row + 1])[0].as_py()!r} is in the future. Mend the row.")
        return instants

    def _baskets(self, batch: Batch) -> pa.Array | None:
        if (at := self.positions.get("basket", -1)) not in batch.columns:
            return None
        column = batch.columns[at]
        if column.type in (pa.int32(), pa.int64()):
            return column.cast(pa.int64())
        return batch.convert(at, "basket", lambda column: self.columns.with_nulls(at, "auto", to_text(column)))


def _count_negative(column: pa.Array) -> int:
    """Whatever else the column holds."""
    is_number = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    return int(pc.sum(pc.less(column, 0)).as_py() or 0) if is_number else int(_is_negative(to_text(column)).sum())


def _is_negative(column: pa.Array) -> Array:
    if pa.types.is_string(column.type):
        return to_numpy(pc.match_substring_regex(to_text(column), r"^-[\d.,]*[1-9]"))
    negative, present = np.zeros(len(column), np.bool_), ~is_missing(column)
    negative[present] = to_numbers(column.filter(to_arrow(present))) < 0
    return negative
