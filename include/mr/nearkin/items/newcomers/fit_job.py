"""Fits ``Tastes``, checks them against the bestsellers, and makes the lists of those who have only a profile."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from nearkin.arrays import Array, to_arrow
from nearkin.contract.block import Block
from nearkin.contract.budget import Budget
from nearkin.contract.context import Context, Facts
from nearkin.contract.inputs import InputFile
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.errors import InputError
from nearkin.evaluation.metrics import per_user
from nearkin.formats.columns.id_list import IdList, PairFile
from nearkin.formats.matching import as_text, match_places, matches
from nearkin.formats.writers.parquet import TableWriter, table_schema
from nearkin.items.model.item_statistics import POPULARITY
from nearkin.items.model.vectors import ABSENT_USERS, INDEX, rated, vector_files
from nearkin.items.newcomers.people import LEAST_USERS, People
from nearkin.items.newcomers.tastes import MOST_ITEMS, Tastes, lifts_of
from nearkin.items.rules.rule_files import RuleFiles
from nearkin.items.settings import RecommendSettings
from nearkin.items.tables import NEWCOMERS, PEOPLE, PROFILES, TASTES
from nearkin.kernels.chance import hash_ids
from nearkin.kernels.numbering import ABSENT, named
from nearkin.kernels.sparse import Accumulator, Rows, beside
from nearkin.ranking.popular import Popular
from nearkin.storage import Location
from nearkin.units import counted

_TOP = 10
_CHECKED_SHARE, _MOST_CHECKED = 0.2, 10_000
_ROWS_AT_ONCE = 1 << 17


@dataclass(frozen=True)
class FitTastes(Job[None]):
    """Saves ``profiles/``: the tastes, and the values of those who have no history. If unused, its lifts are empty."""

    profiles: Sequence[InputFile]
    dropped_users: Sequence[InputFile]
    excluded: Sequence[InputFile]
    vectors: list[Location]
    absent: list[Location]
    index: Location
    popularity: Location
    budget: Budget
    top: int
    rules: RuleFiles | None
    """Those under which the table ``newcomers`` is written, if it is."""

    def splits(self) -> list[None]:
        return [None]

    def side_inputs(self) -> list[Location]:
        return self.rules.all if self.rules else []

    def map(self, split: None, task: Task) -> Note:
        dropped, ids = IdList(self.dropped_users), Block.read(self.index).arrow("items")
        people = People.read(self.profiles, dropped, lambda users: _among(users, self.vectors), self.budget)
        if not (known := int(_among(people.ids, self.vectors).sum())):
            raise InputError("--profiles names none of the input's users. Give it a column 'user' with their ids.")
        popular = Popular.of(Block.read(self.popularity)["recent"])
        tastes = Tastes(people.columns, popular.items[:MOST_ITEMS], popular.shares[:MOST_ITEMS], np.empty(0))
        is_checked = hash_ids(people.ids, 0) < min(_CHECKED_SHARE, _MOST_CHECKED / known) * 2.0**64
        learned, checked = self._counts(people, is_checked, tastes.items, len(ids), task)
        report = self._check(replace(tastes, lifts=lifts_of(learned)), people, is_checked, len(ids), task)
        is_new = (people.values.lengths > 0) & ~_among(people.ids, [*self.vectors, *self.absent]) & report["used"]
        # They count as known, and must not be offered what was excluded.
        for users, _ in (batch for file in self.excluded for batch in PairFile(file).pairs()):
            is_new &= ~matches(people.ids, users)
        users, values = people.ids.filter(to_arrow(is_new)), people.values.take(np.flatnonzero(is_new))
        if report["used"]:
            tastes = replace(tastes, lifts=lifts_of(learned + checked))
        task.save(f"{PROFILES}/{TASTES}", tastes.to_block())
        task.save(f"{PROFILES}/{PEOPLE}", Block(users=users, offsets=values.offsets, values=values.columns))
        task.count("PROFILES", len(people.ids))
        if self.rules:
            self._write_lists(tastes, users, values, ids, self.rules, task)
        return report | {"columns": [column.name for column in people.columns if column.values]}

    def _choices(self, people: People, task: Task) -> Iterator[tuple[Array, Rows]]:
        """Some users with a history and a profile: their places among the people, and the items that they chose."""
        for vectors in map(Block.read, self.vectors):
            task.heartbeat()
            places, items = match_places(vectors.arrow("users"), people.ids), rated(vectors)
            items = items.where((items.values > 0) & (vectors["is_owned"] > 0 if "is_owned" in vectors else True))
            rows = np.flatnonzero((places != ABSENT) & (items.lengths > 0))
            yield places[rows], Rows.of_ones(*items.take(rows)[:2])

    def _counts(self, people: People, is_checked: Array, items: Array, item_count: int, task: Task) -> Array:
        """Users by (whether they are checked, value, item). Everyone has one more value, the last."""
        counts, place_of = np.zeros((2, people.width + 1, len(items))), np.full(item_count, ABSENT, np.uint32)
        place_of[items], accumulator = np.arange(len(items)), Accumulator(len(items))
        for places, chosen in self._choices(people, task):
            chosen = chosen._replace(columns=place_of[chosen.columns]).where(place_of[chosen.columns] != ABSENT)
            everyone = Rows.of_ones(np.arange(len(places) + 1), np.full(len(places), people.width, np.uint32))
            values = beside([people.values.take(places), everyone])
            for side, table in enumerate(counts):
                holders = values.where(values.spread(is_checked[places] == side)).transposed(len(table))
                sums = accumulator.multiply(holders, chosen)
                table[sums.spread(np.arange(len(table))), sums.columns] += sums.values
        return counts

    def _check(self, tastes: Tastes, people: People, is_checked: Array, item_count: int, task: Task) -> Facts:
        """How well tastes and bestsellers predict the items of users whom the tastes weren't fitted on."""
        accumulator, popular = Accumulator(item_count), Popular(tastes.items, tastes.shares)
        found = [np.empty((2, 0))]
        for places, chosen in self._choices(people, task):
            rows = np.flatnonzero(is_checked[places] & (people.values.lengths[places] > 0))
            theirs = tastes.lists(people.values.take(places[rows]), lambda scores: accumulator.largest(scores, _TOP))
            both = theirs, popular.leading(np.full(len(rows), _TOP))
            found.append(np.array([per_user(one, chosen.take(rows), _TOP, accumulator)["ndcg"] for one in both]))
        own, plain = np.concatenate(found, axis=1)
        if len(own) < LEAST_USERS:
            return {"used": False, "users_checked": len(own)}
        used = bool((own - plain).mean() > 2 * (own - plain).std(ddof=1) / len(own) ** 0.5)
        figures = {"ndcg": round(float(own.mean()), 4), "popular_ndcg": round(float(plain.mean()), 4)}
        return {"used": used, "users_checked": len(own), **figures}

    def _write_lists(
        self, tastes: Tastes, users: pa.Array, values: Rows, ids: pa.Array, files: RuleFiles, task: Task
    ) -> None:
        rules, accumulator = files.open(ids, task), Accumulator(len(ids))
        schema = table_schema(user=pa.string(), rank=pa.int32(), item=ids.type, score=pa.float64())
        with task.create_part(NEWCOMERS) as part, TableWriter(part, schema, keys=["user"], repeating=["rank"]) as table:
            for first in range(0, len(users), step := _ROWS_AT_ONCE // self.top):
                task.heartbeat()
                some = values.part(first, min(first + step, len(users)))
                lists = tastes.lists(some, lambda scores: rules.best(scores, self.top, accumulator))
                owners = named(lists.spread(np.arange(lists.height, dtype=np.uint32)), users[first:])
                items = named(lists.columns, rules.shown_ids(ids))
                table.write(owners, to_arrow(lists.ranks), items, to_arrow(lists.values))
                task.count("NEWCOMERS_WITH_LIST", int(np.count_nonzero(lists.lengths)))


def _among(ids: pa.Array, files: Sequence[Location]) -> Array:
    """Marks the ids that are among the ``users`` of these blocks."""
    found = np.zeros(len(ids), np.bool_)
    for file in files:
        found |= matches(ids, as_text(Block.read(file).arrow("users")))
    return found


def fit_tastes(context: Context[RecommendSettings], rules: RuleFiles | None, excluded: Sequence[InputFile]) -> Facts:
    """Returns a report, which says whether the tastes are ``used``."""
    vectors = context.work("user_vectors")
    job = FitTastes(
        profiles=context.files("profiles"),
        dropped_users=context.files("drop_users"),
        excluded=excluded,
        vectors=vector_files(vectors),
        absent=vectors.files(ABSENT_USERS),
        index=context.work("item_index").file(INDEX),
        popularity=context.work("cooccurrence").file(POPULARITY),
        budget=context.budget,
        top=context.settings.top,
        rules=rules,
    )
    report: Facts = context.run(job).mapped[0]
    context.tell(_in_words(report))
    return report


def _in_words(report: Facts) -> str:
    if not report["columns"]:
        return f"New users get the bestsellers: no value of the profiles has {LEAST_USERS} users with a history."
    checked = counted(report["users_checked"], "user")
    if "ndcg" not in report:
        return f"New users get the bestsellers: the profiles could be checked on only {checked}."
    verdict = (
        "what people like them chose" if report["used"] else "the bestsellers, since profiles aren't clearly better"
    )
    return (
        f"New users get {verdict}. For {checked}, lists by {', '.join(map(repr, report['columns']))} have an nDCG@10 "
        f"of {report['ndcg']:.3f}, and the bestsellers {report['popular_ndcg']:.3f}."
    )
