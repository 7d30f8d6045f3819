"""The question ``days``: each user's one list, as the run made it, against all that they wanted afterwards."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from nearkin.arrays import Array, offsets_of
from nearkin.contract.block import Block
from nearkin.contract.task import Task
from nearkin.ingest.events.kinds import EventKinds
from nearkin.items.measuring.later_rows import Later
from nearkin.items.measuring.scorecard import Scorecard
from nearkin.items.model.histories import EARLIER, Histories
from nearkin.items.model.preferences import decay
from nearkin.items.model.vectors import never_again, owned, rated
from nearkin.kernels.numbering import ABSENT, positions
from nearkin.kernels.sparse import Rows, beside
from nearkin.storage import Location

_AGAIN_HALF_LIFE = 60.0


@dataclass(frozen=True)
class Days:
    lists: dict[str, dict[int, Location]]
    """By method and partition."""
    histories: dict[int, Location]
    """By partition, if owned items are kept and there are times."""
    keep_owned: bool
    now: int | None
    events: EventKinds
    side_inputs: Sequence[Location] = ()
    packages: Sequence[str] = ()

    def before_any_row(self, later: Later) -> Array:
        """Marks the rows that came while nothing was known of their user."""
        marks: Array = later.is_new[later.owners]
        return marks

    def ask(self, later: Later, partition: int, items: pa.Array, card: Scorecard, task: Task) -> None:
        if (vectors := later.vectors) is None:
            return
        known = np.flatnonzero(later.places != ABSENT)
        pairs = later.wanted(np.ones(len(later.is_wanted), np.bool_)).take(known)
        banned = beside(never_again(vectors, self.keep_owned)).take(later.places[known])
        wanted = pairs.where(card.accumulator.look_up(Rows.of_ones(*banned[:2]), pairs) == 0)
        task.count("PAIRS_OWNED", len(pairs.columns) - len(wanted.columns))
        rows = np.flatnonzero(wanted.lengths)
        if not len(rows):
            return
        places, users = later.places[known[rows]], vectors.arrow("users")
        methods = {name: _read_lists(files[partition], users, items).take(places) for name, files in self.lists.items()}
        task.heartbeat()
        methods |= card.popular_lists(len(rows), [banned.take(rows)])
        for method, own, ties in self._own_items(vectors, partition, card):
            methods[method] = card.own_lists(own, ties).take(places)
        had = beside(owned(vectors)).take(places) if self.keep_owned else None
        card.add(known[rows], methods, wanted.take(rows), had)

    def _own_items(self, vectors: Block, partition: int, card: Scorecard) -> Iterator[tuple[str, Rows, list[Array]]]:
        """The baselines that list a user's own items: each with the items' merits, and their times for ties."""
        entries = rated(vectors)
        is_owned = vectors["is_owned"] > 0 if "is_owned" in vectors else np.ones(len(entries.columns), np.bool_)

        def times(chosen: Array) -> list[Array]:
            return [vectors["times"][chosen]] if "times" in vectors else []

        if self.keep_owned:
            yield "buy again", (had := entries.where(is_owned)), times(is_owned)
            if self.now is not None:
                rows = Histories.of(Block.read(self.histories[partition]))
                rows = rows.where((rows.events < EARLIER) & self.events.is_goal.take(rows.events, mode="clip"))
                decayed = card.accumulator.add([rows.by_item(decay(rows.times, self.now, _AGAIN_HALF_LIFE))])
                yield "buy again, decayed", had.with_values(card.accumulator.look_up(decayed, had)), times(is_owned)
        if self.events.is_evidence.any():
            banned = Rows.of_ones(*beside(never_again(vectors, self.keep_owned))[:2])
            is_open = ~is_owned & (card.accumulator.look_up(banned, entries) == 0)
            yield "looked at", entries.where(is_open), times(is_open)


def _read_lists(lists: Location, users: pa.Array, items: pa.Array) -> Rows:
    with lists.open() as file:
        table = pq.ParquetFile(file).read(["user", "item"], use_threads=False)
    lengths = np.bincount(positions(table["user"].combine_chunks(), users), minlength=len(users))
    return Rows.of_ones(offsets_of(lengths), positions(table["item"].combine_chunks(), items))
