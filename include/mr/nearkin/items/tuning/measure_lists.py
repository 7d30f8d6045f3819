"""Measures a run's lists against held-out pairs, beside the lists of baselines that need no model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pyarrow.parquet as pq

from nearkin.arrays import offsets_of
from nearkin.contract.block import Block
from nearkin.contract.context import Context
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.contract.work import Work
from nearkin.errors import InputError
from nearkin.evaluation.metrics import Evaluation, Tallies
from nearkin.ingest.events.kinds import EventKinds
from nearkin.ingest.events.parsed import Parsed
from nearkin.items.model.definition import Model
from nearkin.items.model.histories import EARLIER, Histories
from nearkin.items.model.history_job import make_histories
from nearkin.items.model.preferences import decay
from nearkin.items.model.vectors import INDEX, never_again, owned, partition_key, vector_files
from nearkin.items.scoring import bestsellers
from nearkin.items.scoring.pairs import PairSource
from nearkin.items.settings import RecommendSettings
from nearkin.items.tuning.split_rows import held_files
from nearkin.items.tuning.wanted import HeldPartition, held_partitions
from nearkin.kernels.numbering import positions
from nearkin.kernels.sparse import Accumulator, Rows
from nearkin.ranking.popular import Popular, by_popularity
from nearkin.storage import Location
from nearkin.units import counted

MODEL = "model"
_RULED = "model with rules"
_POPULAR = "popular"
_RECENT = "recently popular"
_RECENT_HALF_LIFE = 7.0
_AGAIN_HALF_LIFE = 60.0
_COUNTS = "baseline-counts"


@dataclass(frozen=True)
class CountUsers(Job[None]):
    """Notes how many items have any."""

    vectors: list[Location]
    item_count: int
    now: int | None

    def splits(self) -> list[None]:
        return [None]

    def map(self, split: None, task: Task) -> Note:
        users, recent = np.zeros((2, self.item_count))
        for vectors in map(Block.read, self.vectors):
            task.heartbeat()
            np.add.at(users, vectors["items"], 1.0)
            if self.now is not None:
                np.add.at(recent, vectors["items"], decay(vectors["times"], self.now, _RECENT_HALF_LIFE))
        task.save(_COUNTS, Block(**{_POPULAR: users, _RECENT: None if self.now is None else recent}))
        return int(np.count_nonzero(users))


@dataclass(frozen=True)
class Compared:
    held: HeldPartition
    lists: dict[str, Location]
    """By method."""
    history: Location | None


@dataclass(frozen=True)
class MeasureLists(Job[Compared]):
    """Notes its tallies, and saves for each method a bitmap of the items that it listed."""

    partitions: list[Compared]
    index: Location
    counts: Location
    top: int
    keep_owned: bool
    now: int | None
    events: EventKinds

    def splits(self) -> list[Compared]:
        return self.partitions

    def side_inputs(self) -> list[Location]:
        return [self.index, self.counts]

    def map(self, split: Compared, task: Task) -> Note:
        vectors, counts = Block.read(split.held.vectors), Block.from_bytes(task.side_input(self.counts))
        accumulator, tallies = Accumulator(len(counts[_POPULAR])), Tallies()
        wanted = split.held.wanted(vectors, accumulator.width, self.keep_owned)
        task.count("PAIRS_OWNED", len(split.held.pairs(vectors).columns) - len(wanted.columns))
        measured = np.flatnonzero(wanted.lengths)
        banned = [rows.take(measured) for rows in never_again(vectors, self.keep_owned)]
        methods = {name: self._model_lists(file, vectors, task).take(measured) for name, file in split.lists.items()}
        for method in filter(counts.__contains__, (_POPULAR, _RECENT)):
            task.heartbeat()
            methods[method] = Popular.of(counts[method]).lists(len(measured), banned, self.top, accumulator)
        for method, merits in self._own_items(split, vectors, counts, accumulator) if self.keep_owned else ():
            methods[method] = accumulator.largest(merits.take(measured), self.top)
        tallies.add(methods, wanted.take(measured), self.top, accumulator)
        leading, listed = bestsellers.among(by_popularity(counts[_POPULAR]), self.top), {}
        had = [Rows.of_ones(*rows[:2]).take(measured) for rows in owned(vectors)]
        for method, lists in methods.items():
            listed[method] = np.packbits(
                (np.bincount(lists.columns, minlength=accumulator.width) > 0) & (counts[_POPULAR] > 0)
            )
            tallies[method]["bestsellers"] = int(np.isin(lists.columns, leading).sum())
            if self.keep_owned:
                tallies[method]["repurchases"] = int(
                    np.count_nonzero(sum(accumulator.look_up(one, lists) for one in had))
                )
        task.save(f"listed-{task.number:06d}", Block(**listed))
        return tallies

    def _model_lists(self, lists: Location, vectors: Block, task: Task) -> Rows:
        users, items = vectors.arrow("users"), Block.from_bytes(task.side_input(self.index)).arrow("items")
        with lists.open() as file:
            table = pq.ParquetFile(file).read(["user", "item"], use_threads=False)
        lengths = np.bincount(positions(table["user"].combine_chunks(), users), minlength=len(users))
        return Rows.of_ones(offsets_of(lengths), positions(table["item"].combine_chunks(), items))

    def _own_items(
        self, split: Compared, vectors: Block, counts: Block, accumulator: Accumulator
    ) -> Iterator[tuple[str, Rows]]:
        had = owned(vectors)[0]
        # The most bought first, then the latest, then the most popular.
        is_owned = vectors["is_owned"] > 0 if "is_owned" in vectors else slice(None)
        ties = (counts[_POPULAR][had.columns], *([vectors["times"][is_owned]] if "times" in vectors else []))
        amounts = {"buy again": had.values}
        if self.now is not None and split.history:
            rows = Histories.of(Block.read(split.history))
            rows = rows.where((rows.events < EARLIER) & self.events.is_goal.take(rows.events, mode="clip"))
            decayed = rows.by_item(decay(rows.times, self.now, _AGAIN_HALF_LIFE))
            amounts["buy again, decayed"] = accumulator.look_up(accumulator.add([decayed]), had)
        for method, values in amounts.items():
            merits = np.empty(len(values))
            merits[np.lexsort((-had.columns.astype(np.int64), *ties, values))] = np.arange(1, len(merits) + 1)
            yield method, had.with_values(merits)


def measure_lists(
    context: Context[RecommendSettings],
    rows: Work,
    held: Sequence[PairSource],
    split: str,
    disliked: int,
    works: str = "",
) -> Evaluation:
    """``rows`` are those learned from, and ``works`` is the prefix of the twins that made the lists."""
    index, vectors, top = context.work(f"{works}item_index"), context.work(f"{works}user_vectors"), context.settings.top
    model, now = Model.decided_by(context.work("tune")), vectors.facts["now"]
    parsed = Parsed.of(rows)
    histories = make_histories(context, parsed, index, vectors) if model.keep_owned and now is not None else {}
    partitions, strangers = held_partitions(context, held, works)
    # The gate judges the model, so only an evaluation measures the rules too.
    makers = {MODEL: works} | ({_RULED: "ruled_"} if not works and context.settings.has_rules else {})
    lists = {
        name: context.work(f"{prefix}partial_multiply").files("recommendations/") for name, prefix in makers.items()
    }
    compared = [
        Compared(one, {name: parts[place] for name, parts in lists.items()}, histories.get(partition_key(one.vectors)))
        for place, one in enumerate(partitions)
        if one.held
    ]
    (catalogue,) = context.run(CountUsers(vector_files(vectors), index.facts["items"], now)).mapped
    job = MeasureLists(compared, index.file(INDEX), context.file(_COUNTS), top, model.keep_owned, now, parsed.events)
    tallies, had_already = Tallies(context.run(job).mapped), context.counter("PAIRS_OWNED")
    remarks = {
        f"Left out {counted(strangers, 'user')} with no row to learn from.": strangers,
        f"Left out {counted(disliked, 'row')} rated 0 or below.": disliked,
        f"Left out {counted(had_already, 'item')} that their users had already. With --keep-owned they would count.": (
            had_already
        ),
    }
    left_out = [remark for remark, count in remarks.items() if count]
    if not tallies.users:
        cause = f"No user has both rows to learn from and some among {split}, so nothing can be measured."
        raise InputError(" ".join([cause, *left_out]))
    bitmaps = [Block.read(context.file(f"listed-{number:06d}")) for number in range(len(compared))]
    listed = {
        method: np.bitwise_count(reduce(np.bitwise_or, (one[method] for one in bitmaps))).sum() for method in tallies
    }
    methods = {method: tallies.metrics(method, int(count) / catalogue) for method, count in listed.items()}
    # It is no baseline.
    tallies.pop(_RULED, None)
    context.discard("")
    context.count("USERS_MEASURED", tallies.users)
    options = model.options + " --ranker trees" * context.work(f"{works}learn_ranker").facts["used"]
    return Evaluation(
        split=split,
        top=top,
        users=tallies.users,
        model=options,
        methods=methods,
        comparison=tallies.comparison(),
        left_out=left_out,
    )


def measure_held_out(context: Context[RecommendSettings], works: str = "") -> Evaluation:
    rows = context.work(f"{works}hold_out")
    return measure_lists(
        context, rows, held_files(rows), rows.facts["split"], rows.counters.get("ROWS_DISLIKED", 0), works
    )
