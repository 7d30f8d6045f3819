"""The jobs that find items' neighbours under every model but plain counts.

A task a model stores all users' terms as a side input, and solves EASE. Mappers then turn user vectors into each
item's ratings, and a reducer takes a range of items and sums their users' rows of terms.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from nearkin.arrays import Array, chunk_ranges, even_cuts
from nearkin.contract.block import Block
from nearkin.contract.context import Context
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.items.model import item_statistics
from nearkin.items.model.definition import Model
from nearkin.items.model.item_statistics import POPULARITY, ItemStatistics
from nearkin.items.model.measures import MEASURES
from nearkin.items.model.preferences import Preferences, weighted
from nearkin.items.model.vectors import INDEX, vector_files
from nearkin.items.settings import RecommendSettings
from nearkin.items.similarity.columns import Columns, Shown, require_disk, write_columns
from nearkin.items.similarity.item_ranges import ByItemRange, numbered_partitions, range_count
from nearkin.items.similarity.neighbours import HALVES, Neighbours, Solved, are_halves, user_terms
from nearkin.items.similarity.packed_users import PACKED
from nearkin.kernels.sparse import Accumulator, Rows
from nearkin.ranking.popular import by_popularity
from nearkin.storage import Location

_BYTES_PER_RATING = 64
_NEIGHBOURS_AT_ONCE = 1 << 17
# The cost of one entry of a product, in visits to a term.
_ENTRY_COST = 8
_ROWS = ("offsets", "items")


@dataclass(frozen=True)
class StoreTerms(Job[tuple[str, Model]]):
    """Stores each model's item statistics and users' terms, and solves EASE. There is a task for each model.

    The first task also stores the users' items. Each notes ranges of items that cost about the same.
    """

    vectors: list[Location]
    models: Mapping[str, Model]
    now: int | None
    item_count: int
    partitions: int
    most_ratings_per_partition: int

    def splits(self) -> list[tuple[str, Model]]:
        return list(self.models.items())

    def map(self, split: tuple[str, Model], task: Task) -> Note:
        prefix = PACKED + split[0]
        model = split[1]

        def read() -> Iterator[Preferences]:
            for file in self.vectors:
                task.heartbeat()
                yield Preferences.of(Block.read(file), model, self.now)

        statistics = ItemStatistics.gather(read, self.item_count, model)
        task.save(f"{prefix}-statistics", Block(**vars(statistics)))
        number_types = {}
        for name in model.measures:
            # Float32 only where every partition's terms are float32 anyway, so nothing is rounded.
            kind = np.result_type(*{user_terms(name, _none_of(part), statistics.means).dtype for part in read()})
            terms = partial(user_terms, name, means=statistics.means)
            in_halves = MEASURES[name].terms == "ratings" and all(map(are_halves, map(terms, read())))
            number_types[name] = HALVES.name if in_halves else kind.name
            with task.create(f"{prefix}-{name}") as file:
                for one in map(terms, read()):
                    file.write((2 * one if in_halves else one).astype(number_types[name], copy=False).data)
        if model.similarity == "ease":
            from nearkin.items.similarity import ease

            covered, columns = ease.solve((part.ratings for part in read()), statistics.users, model, task.heartbeat)
            task.save(f"{prefix}-ease", Block(covered=covered, **columns._asdict()))
        if not task.number:
            task.save(POPULARITY, Block(order=by_popularity(statistics.recent), recent=statistics.recent))
            self._write_rows(statistics.places, task)
        users = statistics.users
        reached = np.minimum(statistics.visits, self.item_count)
        by_memory = -(-int(users.sum()) // self.most_ratings_per_partition)
        cuts = {*even_cuts(statistics.visits + _ENTRY_COST * reached, self.partitions), *even_cuts(users, by_memory)}
        most = int(np.minimum(reached, model.kept_of(self.item_count)).sum())
        return {"cuts": sorted(cuts), "most_neighbours": most, "number_types": number_types}

    def _write_rows(self, places: Array, task: Task) -> None:
        """Write all users' items as one set of sparse rows, with each item replaced by its entry in ``places``."""
        with task.create(PACKED + "offsets") as offsets_file, task.create(PACKED + "items") as items_file:
            written = 0
            offsets_file.write(np.int64(0).tobytes())
            for vectors in map(Block.read, self.vectors):
                offsets_file.write((vectors["offsets"][1:] + written).data)
                items_file.write(places.take(vectors["items"]).data)
                written += len(vectors["items"])


def _none_of(part: Preferences) -> Preferences:
    """A partition with no users and the same types, from which the terms' type is known without computing them."""
    return Preferences(part.ratings.part(0, 0), None if part.decays is None else part.decays[:0], part.steps)


@dataclass(frozen=True)
class StoredTerms:
    """The files that ``StoreTerms`` wrote for one model, from which a reducer computes neighbours."""

    model: Model
    user_count: int
    files: dict[str, Location]
    number_types: dict[str, str]
    """The type in which each measure's terms are stored, by the measure's name."""

    def columns(self, first: int, raters: Rows, task: Task) -> Iterator[Columns]:
        """The columns of the items from ``first`` on, in chunks. ``raters`` has a row of users and ratings an item."""
        model = self.model
        raters = raters.with_values(weighted(raters.values, self.model.weight))
        stored = cache(lambda name: task.side_input(self.files[name]))
        statistics = ItemStatistics.from_block(Block.from_bytes(stored("statistics")))
        item_count = len(statistics.users)
        neighbours = Neighbours(model, statistics, self.user_count, Accumulator(item_count), task.heartbeat)
        starts = np.frombuffer(stored("offsets"), np.int64)
        items = np.frombuffer(stored("items"), statistics.places.dtype)

        def measured(start: int, stop: int, name: str) -> Rows:
            terms = Rows(starts, items, np.frombuffer(stored(name), self.number_types[name]))
            return neighbours.measured(name, first + start, raters.part(start, stop), terms)

        def solved() -> Solved:
            ease = Block.from_bytes(stored("ease"))
            return Solved(ease["covered"], Rows(*(ease[name] for name in Rows._fields)))

        most_kept = np.minimum(statistics.visits[first : first + raters.height], model.kept_of(item_count))
        if model.similarity == "ease":
            most_kept[:] = model.kept_of(item_count)
        for start, stop in chunk_ranges(most_kept / _NEIGHBOURS_AT_ONCE):
            yield neighbours.columns(first + start, first + stop, partial(measured, start, stop), solved, ranked=True)


def store_terms(
    context: Context[RecommendSettings], models: Mapping[str, Model]
) -> tuple[dict[str, StoredTerms], list[int]]:
    """Run ``StoreTerms``. Returns each model's files, by name, and the item numbers that bound the ranges."""
    vectors = context.work("user_vectors")
    budget = context.budget
    item_count = context.work("item_index").facts["items"]
    budget.require(item_count * item_statistics.BYTES_PER_ITEM, f"Comparing {item_count:,} items")
    tasks = range_count(budget, vectors.counters["RATINGS"] * _BYTES_PER_RATING)
    most = budget.task_bytes // _BYTES_PER_RATING
    notes = context.run(StoreTerms(vector_files(vectors), models, vectors.facts["now"], item_count, tasks, most)).mapped
    require_disk(context, sum(note["most_neighbours"] for note in notes))
    stored = {}
    for (name, model), note in zip(models.items(), notes, strict=True):
        own = "statistics", *model.measures, *["ease"] * (model.similarity == "ease")
        files = {part: context.file(f"{PACKED}{name}-{part}") for part in own}
        files |= {part: context.file(PACKED + part) for part in _ROWS}
        stored[name] = StoredTerms(model, vectors.counters["USERS"], files, note["number_types"])
    return stored, notes[0]["cuts"]


@dataclass(frozen=True)
class SumTerms(ByItemRange):
    """Computes and writes the neighbours of each range of items, from one model's stored terms."""

    needs_ratings = True
    index: Location
    terms: StoredTerms
    shown: Shown | None

    def side_inputs(self) -> list[Location]:
        return [self.index, *self.terms.files.values()]

    def take(self, first: int, raters: Rows, task: Task) -> Note:
        chunks = self.terms.columns(first, raters, task)
        return write_columns(chunks, first, self.index, self.terms.model.holds_own, self.shown, task)


def run_jobs(context: Context[RecommendSettings], model: Model, shown: Shown | None) -> list[Note]:
    """Compute and write all items' neighbours under a model. Returns the notes of the tasks that wrote them."""
    index = context.work("item_index")
    if model.similarity == "ease":
        from nearkin.items.similarity.ease import bytes_needed

        item_count = index.facts["items"]
        count = min(model.ease_items, item_count)
        needed = bytes_needed(count, model.kept_of(count))
        remedy = "Raise --memory, or lower --ease-items."
        context.budget.require(needed, f"EASE over {count:,} items", alone=True, remedy=remedy)
        if count < item_count:
            context.tell(f"EASE covers the {count:,} most popular of {item_count:,} items; rp3beta serves the rest.")
    terms, cuts = store_terms(context, {"model": model})
    job = SumTerms(numbered_partitions(context.work("user_vectors")), cuts, index.file(INDEX), terms["model"], shown)
    return list(context.run(job).reduced.values())
