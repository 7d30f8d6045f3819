"""The matrix, the trees and the weights in; the table ``friends`` out.

Map: score a range of users, and write their lists. Reduce: add up how often each user is suggested. With
``--max-lists`` two jobs come first: one saves longer lists, and one decides which of their entries stay.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nearkin.arrays import Array, to_arrow
from nearkin.contract.block import Block
from nearkin.contract.context import Context, Facts, Inspection, Record
from nearkin.contract.job import Note
from nearkin.contract.task import Task
from nearkin.formats.ids import spell_id
from nearkin.formats.writers.parquet import TableWriter, table_schema
from nearkin.friends.ranker.lists import Ranker, ScoringJob
from nearkin.friends.rationing import CHOICES, GRANTED, Ration, bytes_needed, choices_for, read_choices
from nearkin.friends.reasons import reasons
from nearkin.friends.scoring import Evidence, Scorer
from nearkin.friends.settings import FriendSettings, Weights
from nearkin.friends.stages.user_index import INDEX, user_ids
from nearkin.kernels.grouping import add_counts, rows_and_ranks
from nearkin.kernels.numbering import named
from nearkin.kernels.sparse import Rows
from nearkin.storage import Location

_SUGGESTED = "suggested"
_DISK_BYTES_PER_ROW = 16


@dataclass(frozen=True)
class Listing(ScoringJob):
    weights: Weights

    def lists(self, split: tuple[int, int], scorer: Scorer, task: Task) -> Iterator[tuple[Array, Rows]]:
        ranked = self.ranker and self.ranker.open(scorer, task)
        for batch in scorer.batches(np.arange(*split), self.top):
            yield batch.users, ranked(batch, self.top) if ranked else scorer.best(batch, self.weights, self.top)


@dataclass(frozen=True)
class SaveChoices(Listing):
    def map(self, split: tuple[int, int], task: Task) -> Note:
        with task.create(f"{CHOICES}{task.number:06d}") as file:
            for users, lists in self.lists(split, Scorer(self.evidence, task), task):
                Block(users=users, **lists._asdict()).write(file)
                task.count("CHOICES", len(lists.columns))


@dataclass(frozen=True)
class WriteLists(Listing):
    index: Location
    rationed: list[tuple[Location, Location]]
    """With ``--max-lists``: each split's choices, and which of them were granted."""

    def side_inputs(self) -> list[Location]:
        return [self.index, *super().side_inputs()]

    def lists(self, split: tuple[int, int], scorer: Scorer, task: Task) -> Iterator[tuple[Array, Rows]]:
        if not self.rationed:
            return super().lists(split, scorer, task)
        choices, granted = self.rationed[task.number]
        blocks = zip(read_choices(choices), Block.read_all(granted.view()), strict=True)
        return ((users, rows.where(block["granted"])) for (users, rows), block in blocks)

    def map(self, split: tuple[int, int], task: Task) -> Note:
        scorer, ids = Scorer(self.evidence, task), Block.from_bytes(task.side_input(self.index)).arrow("users")
        schema = table_schema(user=ids.type, rank=pa.int32(), friend=ids.type, score=pa.float64(), reason=pa.string())
        suggested = np.zeros(len(ids), np.uint32)
        with task.create_part("friends") as part, TableWriter(part, schema, keys=["user"]) as table:
            for listed_for, lists in self.lists(split, scorer, task):
                rows, ranks = rows_and_ranks(lists.offsets)
                users = listed_for[rows]
                table.write(
                    named(users, ids),
                    to_arrow(ranks),
                    named(lists.columns, ids),
                    to_arrow(lists.values),
                    reasons(scorer, self.weights, listed_for, lists),
                )
                add_counts(lists.columns, suggested)
                task.count("SUGGESTIONS", len(users))
                task.count("USERS_WITH_LIST", (lists.lengths > 0).sum())
                task.count("USERS_WITHOUT_LIST", (lists.lengths == 0).sum())
        task.emit(0, Block(suggested=suggested))

    def reduce(self, key: int, blocks: Iterable[Block], task: Task) -> Note:
        suggested = sum((block["suggested"] for block in blocks), np.zeros(self.evidence.users, np.uint32))
        task.save(_SUGGESTED, Block(suggested=suggested))
        task.count("MOST_SUGGESTED", suggested.max())
        task.count("USERS_SUGGESTED", (suggested > 0).sum())
        ids = Block.from_bytes(task.side_input(self.index)).arrow("users")
        return spell_id(ids[suggested.argmax()].as_py()) if suggested.any() else None


def run(context: Context[FriendSettings]) -> Facts:
    evidence, blend = Evidence.of(context), context.work("blend").facts
    top, weights = min(context.settings.top, evidence.users), Weights(*blend["weights"])
    if weights.profiles:
        rows = evidence.users * top
        context.require_disk(rows * _DISK_BYTES_PER_ROW, f"{rows:,} suggestions", "Lower --top, or make room.")
    ranker, rationed = Ranker.of(context.work("learn_ranker"), evidence), []
    if max_lists := context.settings.max_lists:
        choosing = SaveChoices(evidence, ranker, min(choices_for(top), evidence.users), blend["cuts"], weights)
        rationed = _ration(context, choosing, top, max_lists)
    job = WriteLists(evidence, ranker, top, blend["cuts"], weights, context.work("user_index").file(INDEX), rationed)
    most_suggested = context.run(job).reduced[0]
    for prefix in (CHOICES, GRANTED):
        context.discard(prefix)
    if most_suggested is None:
        context.tell("There is nobody to suggest: all users with something in common are already friends, or excluded.")
    return {"report": {"most_suggested_user": most_suggested}}


def _ration(
    context: Context[FriendSettings], choosing: SaveChoices, top: int, max_lists: int
) -> list[tuple[Location, Location]]:
    users, count = choosing.evidence.users, len(context.run(choosing).mapped)
    choices, granted = ([context.file(f"{name}{at:06d}") for at in range(count)] for name in (CHOICES, GRANTED))
    context.budget.require(bytes_needed(users, context.counter("CHOICES")), "Applying --max-lists", alone=True)
    context.run(Ration(choices, users, top, max_lists))
    if passed_over := context.counter("PASSED_OVER_AS_FULL"):
        context.tell(f"Suggestions that gave way to --max-lists {max_lists}: {passed_over:,}.")
    return list(zip(choices, granted, strict=True))


def records(inspection: Inspection) -> Iterator[Record]:
    """The lists themselves are the result. These are how many of them each user is on."""
    suggested = Block.read(inspection.works["friend_lists"].file(_SUGGESTED))["suggested"].tolist()
    for user, count in zip(user_ids(inspection.works["user_index"]).to_pylist(), suggested, strict=True):
        if inspection.concerns(user):
            yield Record(user, count)
