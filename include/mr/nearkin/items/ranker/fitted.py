"""A fitted model: its files, and the one function that turns a batch of histories into lists.

The night's lists, the examples that trees are learned from, an evaluation and a live request all go through this.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any, Self

import numpy as np

from nearkin.arrays import Array, chunk_ranges
from nearkin.contract.block import Block
from nearkin.contract.context import Context
from nearkin.contract.task import Task
from nearkin.items.model.definition import Model
from nearkin.items.model.histories import Histories
from nearkin.items.model.item_statistics import POPULARITY
from nearkin.items.model.queries import Queries, Traits
from nearkin.items.rules.rules import Rules
from nearkin.items.scoring.column_store import COLUMN_FILES, open_store, scorer_of
from nearkin.items.settings import RecommendSettings
from nearkin.items.signals.registry import SIGNALS
from nearkin.items.signals.signal import ItemSignal, Tables
from nearkin.kernels.sparse import Rows
from nearkin.packages import packages_of
from nearkin.ranking.candidates import Examination
from nearkin.ranking.learn_job import TREES
from nearkin.ranking.outside import with_outside
from nearkin.ranking.popular import Popular
from nearkin.ranking.ranked import Limits, Ranked
from nearkin.ranking.trees import Trees
from nearkin.storage import Location

ITEMS = "items"
"""A block of the items' ``ids``, and of ``is_unsold``, which marks those that no row has."""
LATEST = "latest"
"""A block of the latest histories, if a signal reads them."""
TABLES, MATRIX = "tables-", "matrix-"
MATRIX_TYPES = {"offsets": np.int64, "columns": np.uint32, "values": np.float32}

_PLACES_A_DEPTH, _RANKS_KNOWN = 25, 30
_SCORES_AT_ONCE = 300_000
# What one source holds for a query: popular items and second hops, then the neighbours of each item of its history.
_SCORES_A_QUERY, _SCORES_AN_ITEM, _SCORES_A_PLACE = 1500, 100, 15


def tables_block(tables: Tables) -> Block:
    """A signal's tables as flat arrays."""
    flat: dict[str, Array] = {"/": np.empty(0)}
    for name, table in tables.items():
        is_rows = isinstance(table, Rows)
        flat |= {f"{name}/{part}": one for part, one in table._asdict().items()} if is_rows else {f"{name}/": table}
    return Block(**flat)


def _tables_of(block: Block) -> Tables:
    names = dict.fromkeys(name.rpartition("/")[0] for name in block.names if name != "/")
    return {
        name: block[f"{name}/"] if f"{name}/" in block else Rows(*(block[f"{name}/{part}"] for part in Rows._fields))
        for name in names
    }


class Fitted:
    """A model, opened from its ``description`` and a way to map its files by name. It belongs to one thread.

    ``outside`` names the signals that may be imported, as ``MODULE:CLASS``.
    """

    def __init__(
        self, description: Mapping[str, Any], view: Callable[[str], memoryview], outside: Sequence[str]
    ) -> None:
        def block(name: str) -> Block:
            return Block.from_bytes(view(name))

        self.traits = traits = Traits.of(description["traits"])
        self.item_ids = (items := block(ITEMS)).arrow("ids")
        store, popular = open_store(view, description["number_type"]), Popular.of(block(POPULARITY)["recent"])
        self.scorer = scorer = scorer_of(store, Model.of(description["model"]), popular)
        neighbours = {
            name: Rows(*(np.frombuffer(view(f"{MATRIX}{name}-{part}"), kind) for part, kind in MATRIX_TYPES.items()))
            for name in description["matrices"]
        }

        def latest() -> Queries:
            return Queries(Histories.of(block(LATEST)), traits)

        kinds = {kind.name: kind for kind in with_outside(SIGNALS, outside, ItemSignal)}
        self.signals = [
            kinds[name](traits, _tables_of(block(f"{TABLES}{number}")), neighbours, latest, scorer, scorer.accumulator)
            for number, name in enumerate(description["signals"])
        ]
        self._trees = Trees.from_block(block(TREES)) if "features" in description else None
        prior = description.get("unsold_prior", 1)
        self._priors = None if prior == 1 else np.where(items["is_unsold"], prior, 1.0)

    @property
    def phrases(self) -> list[str]:
        """Of all its signals, in the order that ``Causes`` counts them in."""
        return [phrase for signal in self.signals for phrase in signal.phrases]

    def chunks(self, lengths: Array, top: int = 0) -> Iterator[Array]:
        """Given the lengths of histories: their positions, few enough at a time to hold all their scores."""
        width, per_item = (
            self.traits.item_count,
            max(_SCORES_AN_ITEM, self.scorer.model.kept_of(self.traits.item_count)),
        )
        sizes = np.minimum(lengths * per_item, np.maximum(width, lengths)) + _SCORES_A_QUERY + top * _SCORES_A_PLACE
        return (np.arange(first, last) for first, last in chunk_ranges(sizes / _SCORES_AT_ONCE) if first < last)

    def examine(self, queries: Queries) -> Examination[Queries]:
        ranks_known = 0 if self.traits.follows_days else _RANKS_KNOWN
        return Examination(self.signals, queries, queries.banned, self.scorer.accumulator, ranks_known)

    def rank(
        self, histories: Histories, rules: Rules, top: int, usual_top: int | None = None, among: Rows | None = None
    ) -> Ranked[Queries]:
        """The lists for one of the ``chunks``. A history with no evidence gets none, unless its items are given."""
        assert self._trees is not None
        queries, accumulator = Queries(histories, self.traits), self.scorer.accumulator
        had = None if rules.most_repurchases is None else queries.had
        is_blank = queries.items.lengths == 0

        def cut(scored: Rows, length: int) -> Rows:
            return rules.best(scored, length, accumulator, queries.banned, had)

        depth = ceil((usual_top or top) / _PLACES_A_DEPTH)
        limits = Limits(top, cut, usual_top, queries.excluded, rules.allowed, rules.boosts, among, is_blank, depth)
        return Ranked(self.examine(queries), self._trees, limits, self._priors)


@dataclass(frozen=True)
class ModelFiles:
    """A model that lies in the work of several stages."""

    description: dict[str, Any]
    files: dict[str, Location]

    @classmethod
    def of(cls, context: Context[RecommendSettings], twins: str = "", *, with_trees: bool = True) -> Self:
        """``twins`` is the prefix of the stages that fitted it."""
        signals, store = context.work(f"{twins}signals"), context.work(f"{twins}wrap_columns")
        description = signals.facts["description"] | {
            "model": dict(Model.decided_by(context.work("tune"))),
            "number_type": store.facts["number_type"],
        }
        files = {file.name: file for start in (ITEMS, LATEST, TABLES, MATRIX) for file in signals.files(start)}
        files |= {name: store.file(name) for name in COLUMN_FILES}
        files[POPULARITY] = context.work(f"{twins}cooccurrence").file(POPULARITY)
        if with_trees:
            learned = context.work(f"{twins}learn_ranker")
            files[TREES] = learned.piece(learned.facts["piece"]) / TREES
            # The trees saw only those unsold items that went on to sell. Of today's, no more than that many will.
            prior = min(1, (learned.facts["unsold"] + 1) / (signals.facts["unsold"] + 1))
            description |= {"features": learned.facts["features"], "unsold_prior": prior}
        return cls(description, files)

    @property
    def packages(self) -> list[str]:
        return packages_of(self.description["outside"])

    def open(self, task: Task) -> Fitted:
        """For a job that has its files among the side inputs."""
        return Fitted(self.description, lambda name: task.side_input(self.files[name]), self.description["outside"])
