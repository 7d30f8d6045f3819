"""The job of ``partial_multiply``: a mapper turns a partition of joined records into its users' lists."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np
import pyarrow as pa

from nearkin.arrays import Array, read_only
from nearkin.contract.block import Block
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.items.model.definition import Model
from nearkin.items.model.preferences import for_scoring, weighted
from nearkin.items.rules.rule_files import RuleFiles
from nearkin.items.rules.rules import Rules
from nearkin.items.scoring.audience import Audience
from nearkin.items.scoring.best_items import JoinedUsers, best_items
from nearkin.items.scoring.column_store import StoreFiles, scorer_of
from nearkin.items.scoring.column_store_kernels import REFERENCE, ColumnStore
from nearkin.items.scoring.list_writer import Lists, write_lists, write_popular, write_shelves, write_unserved
from nearkin.items.scoring.lists import BOOSTED, Scorer
from nearkin.kernels.grouping import taken, transpose
from nearkin.kernels.sparse import Rows
from nearkin.ranking.popular import Popular, banned_in
from nearkin.storage import Location

Ranked = Callable[[pa.Array, Rows, Rules, bool], Rows]
"""Given users' ids, their exclusions, the rules, and whether to write reasons: their lists."""


class Reranker(Protocol):
    """What orders the lists in place of the model's own scores."""

    @property
    def all(self) -> list[Location]: ...

    @property
    def packages(self) -> list[str]: ...

    def open(self, top: int, task: Task) -> AbstractContextManager[Ranked]: ...


@dataclass(frozen=True)
class Partition:
    """The files of one range of users."""

    vectors: Location
    preferences: Location
    joined: Location
    chosen: Location | None = None
    """Pairs, as ``route`` leaves them: a user with any is in ``--users``."""
    excluded: Location | None = None

    def read(self, store: ColumnStore, weight: str) -> tuple[pa.Array, JoinedUsers]:
        """The users' ids, and the joined records turned back by user, which leaves each user's in item order."""
        vectors, preferences = Block.read(self.vectors), Block.read(self.preferences)
        ids = vectors.arrow("users")
        ratings = np.empty_like(preferences["ratings"])
        offsets, keys = transpose(
            preferences["offsets"], preferences["users"], len(ids), preferences["ratings"], ratings
        )
        if "earlier_items" in vectors:
            earlier = vectors["earlier_offsets"], taken(store.references["place"].copy(), vectors["earlier_items"])
        else:
            earlier = read_only(np.zeros(len(offsets), np.int64)), np.empty(0, np.uint32)
        references = Block.read(self.joined)["references"].view(REFERENCE)
        return ids, JoinedUsers(offsets, keys, weighted(ratings, weight), references, *earlier)


def _by_variant(lists: Lists, rules: Rules) -> Lists:
    """The same lists, with each product as its position among the variants."""

    def shown(first: int, last: int) -> Rows:
        rows = lists(first, last)
        return rows if rules.shown is None else rows._replace(columns=rules.shown[rows.columns].astype(np.uint32))

    return shown


@dataclass(frozen=True)
class Score(Job[Partition]):
    """Writes each partition's lists: by the fast kernel if it can, and otherwise by a ``Scorer`` or the ranker."""

    partitions: list[Partition]
    store: StoreFiles
    index: Location
    popularity: Location
    model: Model
    top: int
    fallback: bool
    only_chosen: bool
    rules: RuleFiles
    ranker: Reranker | None
    is_published: bool
    absent_users: list[Location]
    """Blocks of those who are known, and in no partition."""

    @property
    def is_quick(self) -> bool:
        return self.ranker is None

    @property
    def packages(self) -> list[str]:
        return self.ranker.packages if self.ranker else []

    def splits(self) -> list[Partition]:
        return self.partitions

    def side_inputs(self) -> list[Location]:
        ranking = self.ranker.all if self.ranker else ()
        return list(dict.fromkeys([self.index, self.popularity, *self.store.all, *self.rules.all, *ranking]))

    def map(self, split: Partition, task: Task) -> Note:
        store = self.store.open(task.side_input)
        items = Block.from_bytes(task.side_input(self.index)).arrow("items")
        popularity, rules = Block.from_bytes(task.side_input(self.popularity)), self.rules.open(items, task)
        users, joined = split.read(store, self.model.weight)
        if self.is_published and not task.number:
            self._write_once(users.type, items, popularity["recent"], rules, task)
        # Lists that are only measured stay in terms of the index.
        shown = rules.shown_ids(items) if self.is_published else items
        write = partial(
            write_lists, items=shown, top=self.top, by_popularity=popularity["order"], task=task, fallback=self.fallback
        )
        if self._is_plain(rules) and split.excluded is None:
            write(users, lists=lambda first, last: best_items(joined, store, first, last, self.top))
            return
        scorer = scorer_of(store, self.model, Popular.of(popularity["recent"], rules.allowed))
        users, audience = self._audience(split, joined, len(items))
        with self.ranker.open(self.top, task) if self.ranker else nullcontext() as ranked:
            under = partial(self._lists, scorer, ranked, users, audience, task)
            write(users, lists=under(rules, explain=True))
            if rules.shelves and self.is_published:
                shelves = {name: under(theirs, explain=False) for name, theirs in rules.shelves.items()}
                if rules.variants:
                    shelves = {name: _by_variant(lists, rules.shelves[name]) for name, lists in shelves.items()}
                ids = rules.variants.ids if rules.variants else items
                write_shelves(users, ids, shelves, self.top, task, fallback=self.fallback)

    def _write_once(self, user_type: pa.DataType, items: pa.Array, recent: Array, rules: Rules, task: Task) -> None:
        """Write the tables that belong to no partition: the items, the popular ones, and absent users."""
        self.rules.write_items(items, recent, rules, task)
        if rules.allowed is not None:
            task.count("ITEMS_ALLOWED", int(rules.allowed.sum()))
        if self.fallback or self.model.popularity:
            fillers = rules.fillers(Popular.of(recent))
            leading = rules.for_strangers(fillers, len(items), max(self.top, BOOSTED))
            write_popular(leading, rules.shown_ids(items), task)
        if self.absent_users:
            write_unserved((Block.read(file).arrow("users") for file in self.absent_users), user_type, task, 1)

    def _is_plain(self, rules: Rules) -> bool:
        """Whether the kernel that is tuned for sums of unowned items gives the whole answer."""
        model, ruled = self.model, rules.allowed is not None or rules.reach_deeper or rules.shelves
        return (
            model.scoring == "sum"
            and model.step_factor == 1
            and not (model.holds_own or model.popularity or self.fallback or self.only_chosen or self.ranker or ruled)
        )

    def _audience(self, split: Partition, joined: JoinedUsers, item_count: int) -> tuple[pa.Array, Audience]:
        """The ids of the partition's users who are to get lists, and what decides those lists."""
        vectors = Block.read(split.vectors)
        if self.model.step_factor == 1:
            ratings = Rows(joined.offsets, Block.read(split.preferences)["items"][joined.keys], joined.ratings)
        else:
            ratings = for_scoring(vectors, self.model)
        users, audience = Audience.of(vectors, ratings, split.excluded, item_count, self.model.keep_owned)
        return audience.only(users, split.chosen) if self.only_chosen else (users, audience)

    def _lists(
        self,
        scorer: Scorer,
        ranked: Ranked | None,
        users: pa.Array,
        audience: Audience,
        task: Task,
        rules: Rules,
        explain: bool,
    ) -> Lists:
        """A function from a range of the users to their lists under these rules, filled up if there is a fallback."""
        fillers = rules.fillers(scorer.popular) if self.fallback else None

        def lists(first: int, last: int) -> Rows:
            some = audience.part(first, last)
            banned = [some.banned, some.excluded]
            had = [] if rules.most_repurchases is None else [some.had]
            if ranked:
                best = ranked(users[first:last], some.excluded, rules, explain)
            else:
                best = scorer.lists(some.ratings, banned, self.top, task.heartbeat, rules, had)
            if fillers:
                kept_out, owned = (banned_in(one, 0, best.height) for one in (banned, had))
                best = rules.filled(best, fillers, self.top, scorer.accumulator.width, kept_out, owned)
            return best.where(best.spread(some.left_out.lengths == 0)) if len(some.left_out.columns) else best

        return lists
