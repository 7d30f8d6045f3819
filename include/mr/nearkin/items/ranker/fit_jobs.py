"""The jobs of the stage ``signals``: each signal's matrices and tables, as files that later tasks map into memory."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache

import numpy as np
import pyarrow as pa

from nearkin.arrays import Array, offsets_of, to_arrow
from nearkin.contract.block import Block
from nearkin.contract.context import Context, Facts
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.ingest.events.parsed import Parsed
from nearkin.items.describing.described import Described, bytes_to_describe
from nearkin.items.describing.descriptions import Descriptions, described_by
from nearkin.items.model.definition import RP3BETA, Model
from nearkin.items.model.histories import EARLIER, Histories
from nearkin.items.model.history_job import make_histories
from nearkin.items.model.item_statistics import POPULARITY
from nearkin.items.model.queries import Queries, Question, Traits
from nearkin.items.model.vectors import INDEX, rated, vector_files
from nearkin.items.ranker.fitted import ITEMS, LATEST, MATRIX, TABLES, tables_block
from nearkin.items.settings import RecommendSettings
from nearkin.items.signals import taste
from nearkin.items.signals.registry import signals_for
from nearkin.items.signals.signal import Training
from nearkin.items.signals.visits import linear
from nearkin.items.similarity.item_ranges import ByItemRange, numbered_partitions
from nearkin.items.similarity.packed_users import PACKED
from nearkin.items.similarity.weighted_sums import StoredTerms, store_terms
from nearkin.kernels.chance import hash_ids
from nearkin.kernels.grouping import order_within
from nearkin.kernels.sparse import Rows
from nearkin.packages import packages_of
from nearkin.storage import Location

_RANGE = "range-"
_SEED = 2**43
MOST_LATEST_ROWS = 1_500_000
_LATEST_ROWS_A_USER = 500
_BYTES_PER_LATEST_ROW = 150


@dataclass(frozen=True)
class FindNeighbours(ByItemRange):
    """A reducer finds the neighbours of a range of items, under each of the models that signals ask for."""

    needs_ratings = True
    terms: dict[str, StoredTerms]

    def side_inputs(self) -> list[Location]:
        return list(dict.fromkeys(file for terms in self.terms.values() for file in terms.files.values()))

    def take(self, first: int, raters: Rows, task: Task) -> Note:
        for name, terms in self.terms.items():
            with task.create(f"{_RANGE}{name}-{task.number:06d}") as file:
                for chunk in terms.columns(first, raters, task):
                    values = chunk.similarities.astype(np.float32)
                    Block(offsets=chunk.offsets, columns=chunk.neighbours, values=values).write(file)
                    task.count("NEIGHBOURS", len(values))


@dataclass(frozen=True)
class KeepLatest(Job[None]):
    """Saves the ends of the histories that ended last, the latest first. Without times, chance decides."""

    histories: list[Location]

    def splits(self) -> list[None]:
        return [None]

    def map(self, split: None, task: Task) -> Note:
        users, kept = Block.read(self.histories[0]).arrow("users")[:0], Histories.empty(0)
        for block in map(Block.read, self.histories):
            task.heartbeat()
            histories = Histories.of(block)
            histories = histories.where(histories.events < EARLIER)
            places = histories.by_item(histories.times)
            histories = histories.where(places.spread(places.lengths) - places.ranks < _LATEST_ROWS_A_USER)
            users, kept = pa.concat_arrays([users, block.arrow("users")]), Histories.stack([kept, histories])
            order = np.lexsort((hash_ids(users, 0), -kept.by_item(kept.times).extremes(np.maximum)))
            order = order[kept.lengths[order] > 0]
            order = order[offsets_of(kept.lengths[order])[:-1] < MOST_LATEST_ROWS]
            users, kept = users.take(to_arrow(order)), kept.take(order)
        task.save(LATEST, kept.to_block(users))


@dataclass(frozen=True)
class Fit(Job[int | str | None]):
    """A task fits each signal, one joins the ranges of each matrix, and one saves the items and counts the unsold."""

    traits: Traits
    outside: Sequence[str]
    signal_count: int
    rating_count: int
    histories: list[Location]
    vectors: list[Location]
    latest: Location | None
    ranges: dict[str, list[Location]]
    index: Location
    descriptions: Descriptions | None

    @property
    def packages(self) -> list[str]:
        return packages_of(self.outside)

    def splits(self) -> list[int | str | None]:
        return [None, *range(self.signal_count), *self.ranges]

    def map(self, split: int | str | None, task: Task) -> Note:
        def partitions() -> Iterator[Queries]:
            for file in self.histories:
                task.heartbeat()
                yield Queries(Histories.of(Block.read(file)), self.traits)

        def items_had(most: int) -> Iterator[tuple[Array, Array]]:
            for vectors in map(Block.read, self.vectors):
                task.heartbeat()
                had = rated(vectors)
                if self.rating_count > most:
                    had = had.take(
                        np.flatnonzero(hash_ids(vectors.arrow("users"), _SEED) < most / self.rating_count * 2.0**64)
                    )
                yield had.offsets, had.columns.take(order_within(had.offsets, had.columns))

        @cache
        def latest() -> Queries:
            assert self.latest is not None, "only a signal that reads_latest has them"
            return Queries(Histories.of(Block.read(self.latest)), self.traits)

        def described() -> Described:
            assert self.descriptions is not None, "only traits that are described_by columns have them"
            return Described.of(self.descriptions, task.heartbeat)

        ids = Block.read(self.index).arrow("items")
        if isinstance(split, str):
            return self._join(split, task)
        if split is None:
            is_unsold = np.ones(len(ids), np.uint8)
            for file in self.vectors:
                is_unsold[Block.read(file)["items"]] = 0
            task.save(ITEMS, Block(ids=ids, is_unsold=is_unsold))
            return int(np.count_nonzero(is_unsold))
        catalogue = self.descriptions.columns if self.descriptions else dict
        training = Training(self.traits, ids, partitions, items_had, latest, catalogue, described, lambda: task.threads)
        task.save(f"{TABLES}{split}", tables_block(signals_for(self.traits, self.outside)[split].fit(training)))
        return None

    def _join(self, name: str, task: Task) -> None:
        with (
            task.create(f"{MATRIX}{name}-offsets") as offsets,
            task.create(f"{MATRIX}{name}-columns") as columns,
            task.create(f"{MATRIX}{name}-values") as values,
        ):
            written = 0
            offsets.write(np.int64(0).tobytes())
            for block in (block for file in self.ranges[name] for block in Block.read_all(file.view())):
                task.heartbeat()
                offsets.write((block["offsets"][1:] + written).data)
                columns.write(block["columns"].data)
                values.write(block["values"].data)
                written += len(block["values"])


def fit_signals(context: Context[RecommendSettings], question: Question) -> Facts:
    """Returns the signals' part of the model's ``description``, and how many items are ``unsold``."""
    index, vectors, settings = context.work("item_index"), context.work("user_vectors"), context.settings
    parsed, budget, items = Parsed.of(context.work("read_ratings")), context.budget, index.facts["items"]
    columns, adds_repeats = tuple(described_by(context)[0]), settings.repeats == "sum"
    traits = Traits(items, vectors.facts["now"], question, settings.keep_owned, adds_repeats, parsed.events, columns)
    traits = replace(traits, model_walks=RP3BETA in Model.decided_by(context.work("tune")).measures)
    signals, latest = signals_for(traits, settings.signal), None
    budget.require(taste.bytes_needed(items, vectors.counters["RATINGS"]), "The ranker's signal of tastes")
    budget.require(bytes_to_describe(items) * bool(columns), f"Comparing the descriptions of {items:,} items")
    histories = list(make_histories(context, parsed, index, vectors).values())
    if any(signal.reads_latest for signal in signals):
        rows = min(context.counter("HISTORY_ROWS"), MOST_LATEST_ROWS)
        pairs = min(items, linear.MOST_ITEMS) ** 2 * (linear.Linear in signals)
        budget.require(
            rows * _BYTES_PER_LATEST_ROW + pairs * linear.BYTES_PER_PAIR, f"Following {rows:,} rows from step to step"
        )
        context.run(KeepLatest(histories))
        latest = context.file(LATEST)
    terms, cuts = store_terms(context, {name: model for one in signals for name, model in one.matrices.items()})
    found = context.run(FindNeighbours(numbered_partitions(vectors), cuts, terms)).reduced
    ranges = {name: [context.file(f"{_RANGE}{name}-{key:06d}") for key in found] for name in terms}
    files = histories, vector_files(vectors), latest, ranges, index.file(INDEX)
    unsold = context.run(
        Fit(traits, settings.signal, len(signals), vectors.counters["RATINGS"], *files, Descriptions.of(context))
    ).mapped[0]
    for prefix in (PACKED, POPULARITY, _RANGE):
        context.discard(prefix)
    context.count("SIGNALS", len(signals))
    names = {"signals": [signal.name for signal in signals], "outside": settings.signal, "matrices": list(terms)}
    return {"description": {"traits": asdict(traits), **names}, "unsold": unsold}
