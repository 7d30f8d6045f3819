"""The job of ``learn_ranker`` that turns a fold of held-out rows into examples."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from nearkin.arrays import Array
from nearkin.contract.block import Block
from nearkin.contract.context import Context
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.items.model.histories import Histories
from nearkin.items.model.history_job import HISTORIES, make_histories
from nearkin.items.model.queries import Queries, Traits
from nearkin.items.model.vectors import partition_key
from nearkin.items.ranker.fitted import Fitted, ModelFiles
from nearkin.items.ranker.outcomes import Outcomes
from nearkin.items.settings import RecommendSettings
from nearkin.items.signals.tuned import model_weights
from nearkin.items.tuning.split_rows import held_rows
from nearkin.kernels.chance import hash_ids
from nearkin.kernels.sparse import Rows
from nearkin.ranking.examples import example_writer
from nearkin.ranking.learning import TOP
from nearkin.storage import Location

_HELD = "held-"
_SEED = 2**42
_MOST_STEPS = 20
"""Of one user, so that no robot's steps outweigh other people's."""


@dataclass(frozen=True)
class MakeExamples(Job[tuple[Location, Location | None]]):
    """A split is a partition's held histories and its kept ones. With no ``share`` it only counts its queries."""

    partitions: list[tuple[Location, Location | None]]
    fold: str
    model: ModelFiles
    share: float | None = None
    """Of the users."""

    @property
    def is_bookkeeping(self) -> bool:
        return self.share is None

    @property
    def packages(self) -> list[str]:
        return self.model.packages

    def splits(self) -> list[tuple[Location, Location | None]]:
        return self.partitions

    def side_inputs(self) -> list[Location]:
        return [] if self.share is None else list(self.model.files.values())

    def map(self, split: tuple[Location, Location | None], task: Task) -> Note:
        held, traits = Block.read(split[0]), Traits.of(self.model.description["traits"])
        users, kept = held.arrow("users"), Histories.empty(len(held.arrow("users")))
        if split[1] is not None:
            kept = Histories.of(block := Block.read(split[1])).for_users(block.arrow("users"), users)
        outcomes = Outcomes.of(kept, Histories.of(held), traits, _MOST_STEPS)
        if self.share is None:
            return len(outcomes.users), len(outcomes.wanted.columns)
        fitted, hashes = self.model.open(task), hash_ids(users, _SEED)
        outcomes = outcomes.take(np.flatnonzero(hashes[outcomes.users] <= self.share * 2.0**64))
        with example_writer(task, self.fold) as writer:
            for rows in fitted.chunks(outcomes.lengths):
                task.heartbeat()
                if len((some := outcomes.take(rows).answerable(traits, fitted.scorer.accumulator)).users):
                    queries = some.queries(traits)
                    plain = partial(_model_lists, fitted, queries, task)
                    writer.add(fitted.examine(queries), some.wanted, hashes[some.users], plain, some.lengths)
                    task.count("ITEMS_WANTED", len(some.wanted.columns))
        return writer.note


def _model_lists(fitted: Fitted, queries: Queries, task: Task, rows: Array) -> Rows:
    weights = model_weights(queries, fitted.scorer.model).take(rows)
    return fitted.scorer.lists(weights, [queries.banned.take(rows)], TOP, task.heartbeat)


def make_examples(context: Context[RecommendSettings], fold: str, most_queries: int, most_wanted: int) -> list[Note]:
    """Examines a sample of the fold's users within those limits, and returns the notes that ``learn_trees`` needs."""
    kept = {partition_key(file): file for file in context.work(f"{fold}signals").files(HISTORIES)}
    rows, index = held_rows(context.work(f"{fold}hold_out")), context.work("period_item_index")
    held = make_histories(context, rows, index, None, _HELD + fold)
    partitions = [(file, kept.get(key)) for key, file in held.items()]
    job = MakeExamples(partitions, fold, ModelFiles.of(context, fold, with_trees=False))
    queries, wanted = np.sum([(0, 0), *context.run(job).mapped], axis=0).clip(1).tolist()
    notes = context.run(replace(job, share=min(most_queries / queries, most_wanted / wanted))).mapped
    context.discard(_HELD)
    return notes
