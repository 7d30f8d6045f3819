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
from nearkin.friends.ranker.jobs import NetworkJob, Split
from nearkin.friends.ranker.network import Network, Ranker
from nearkin.friends.rationing import CHOICES, GRANTED, Ration, bytes_needed, choices_for, read_choices
from nearkin.friends.reasons import reasons, with_phrases
from nearkin.friends.settings import FriendSettings, Weights
from nearkin.friends.stages.user_index import user_ids
from nearkin.kernels.grouping import add_counts
from nearkin.kernels.numbering import named
from nearkin.kernels.sparse import Rows
from nearkin.storage import Location

_SUGGESTED = "suggested"
_DISK_BYTES_PER_ROW = 16


@dataclass(frozen=True)
class Listing(NetworkJob):
    """Makes the lists of one network's users, by the trees if there are any, and otherwise by the blend."""

    top: int
    weights: Weights

    def lists(self, ranker: Ranker, users: Array, task: Task) -> Iterator[tuple[Array, Rows]]:
        """Batches of the users, with their lists."""
        by_trees, scorer, top = self.networks[0].trees, ranker.scorer, self.top
        for batch in scorer.batches(users, top):
            yield batch.users, ranker.best(batch, top) if by_trees else scorer.best(batch, self.weights, top)


@dataclass(frozen=True)
class SaveChoices(Listing):
    """Saves the longer lists that ``--max-lists`` chooses from."""

    def map(self, split: Split, task: Task) -> Note:
        with task.create(f"{CHOICES}{task.number:06d}") as file:
            for users, lists in self.lists(*self.open(split, task), task):
                Block(users=users, **lists._asdict()).write(file)
                task.count("CHOICES", len(lists.columns))


@dataclass(frozen=True)
class WriteLists(Listing):
    """Writes the table ``friends``, and notes the most-suggested user."""

    rationed: list[tuple[Location, Location]]
    """With ``--max-lists``: each split's choices, and which of them were granted."""

    def lists(self, ranker: Ranker, users: Array, task: Task) -> Iterator[tuple[Array, Rows]]:
        if not self.rationed:
            return super().lists(ranker, users, task)
        choices, granted = self.rationed[task.number]
        blocks = zip(read_choices(choices), Block.read_all(granted.view()), strict=True)
        return ((users, rows.where(block["granted"])) for (users, rows), block in blocks)

    def map(self, split: Split, task: Task) -> Note:
        ranker, everybody = self.open(split, task)
        ids = ranker.user_ids
        schema = table_schema(user=ids.type, rank=pa.int32(), friend=ids.type, score=pa.float64(), reason=pa.string())
        suggested = np.zeros(len(ids), np.uint32)
        with task.create_part("friends") as part, TableWriter(part, schema, keys=["user"]) as table:
            for listed_for, lists in self.lists(ranker, everybody, task):
                users, why = lists.spread(listed_for), reasons(ranker.scorer, self.weights, listed_for, lists)
                if ranker.outside:
                    why = with_phrases(why, ranker.outside, ranker.queries(ranker.scorer.batch(listed_for), 1), lists)
                friends = named(lists.columns, ids)
                table.write(named(users, ids), to_arrow(lists.ranks), friends, to_arrow(lists.values), why)
                add_counts(lists.columns, suggested)
                task.count("SUGGESTIONS", len(users))
                task.count("USERS_WITH_LIST", (lists.lengths > 0).sum())
                task.count("USERS_WITHOUT_LIST", (lists.lengths == 0).sum())
        task.emit(0, Block(suggested=suggested))

    def reduce(self, key: int, blocks: Iterable[Block], task: Task) -> Note:
        ids = Block.from_bytes(task.side_input(self.networks[0].evidence.index)).arrow("users")
        suggested = sum((block["suggested"] for block in blocks), np.zeros(len(ids), np.uint32))
        task.save(_SUGGESTED, Block(suggested=suggested))
        task.count("MOST_SUGGESTED", suggested.max())
        task.count("USERS_SUGGESTED", (suggested > 0).sum())
        return spell_id(ids[suggested.argmax()].as_py()) if suggested.any() else None


def run(context: Context[FriendSettings]) -> Facts:
    network, blend = Network.learned(context), context.work("blend").facts
    users, weights = network.evidence.users, Weights(*blend["weights"])
    top = min(context.settings.top, users)
    if weights.profiles:
        rows = users * top
        context.require_disk(rows * _DISK_BYTES_PER_ROW, f"{rows:,} suggestions", "Lower --top, or make room.")
    rationed = []
    if max_lists := context.settings.max_lists:
        choosing = SaveChoices([network], blend["cuts"], min(choices_for(top), users), weights)
        rationed = _ration(context, choosing, top, max_lists)
    most_suggested = context.run(WriteLists([network], blend["cuts"], top, weights, rationed)).reduced[0]
    for prefix in (CHOICES, GRANTED):
        context.discard(prefix)
    if most_suggested is None:
        context.tell("There is nobody to suggest: all users with something in common are already friends, or excluded.")
    return {"report": {"most_suggested_user": most_suggested}}


def _ration(
    context: Context[FriendSettings], choosing: SaveChoices, top: int, max_lists: int
) -> list[tuple[Location, Location]]:
    """Save the choices and decide which stay. Returns each split's two files."""
    users, count = choosing.networks[0].evidence.users, len(context.run(choosing).mapped)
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
