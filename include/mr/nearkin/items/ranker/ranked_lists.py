"""A partition's lists by the ranker, and its part of the table ``reasons``: what each signal added to each score."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nearkin.arrays import to_arrow
from nearkin.contract.block import Block
from nearkin.contract.task import Task
from nearkin.formats.matching import text_array
from nearkin.formats.writers.parquet import TableWriter, table_schema
from nearkin.items.model.histories import EXCLUDED, Histories
from nearkin.items.ranker.fitted import Fitted, ModelFiles
from nearkin.items.rules.rules import Rules
from nearkin.items.tables import REASONS
from nearkin.kernels.numbering import ABSENT, named
from nearkin.kernels.sparse import Rows
from nearkin.storage import Location


@dataclass(frozen=True)
class RankerFiles:
    """What the tasks of ``partial_multiply`` need in order to rank."""

    model: ModelFiles
    histories: list[Location]
    """A file for each task."""
    with_reasons: bool

    @property
    def all(self) -> list[Location]:
        return list(self.model.files.values())

    @property
    def packages(self) -> list[str]:
        return self.model.packages

    @contextmanager
    def open(self, top: int, task: Task) -> Iterator["RankedLists"]:
        fitted, histories, reasons = self.model.open(task), Block.read(self.histories[task.number]), None
        with ExitStack() as opened:
            if self.with_reasons:
                ids = {"user": histories.arrow("users").type, "item": fitted.item_ids.type}
                schema = table_schema(**ids, signal=pa.string(), contribution=pa.float32(), reason=pa.string())
                schema, part = schema.append(pa.field("because", ids["item"])), task.create_part(REASONS)
                writer = TableWriter(opened.enter_context(part), schema, keys=["user"], repeating=[*ids, "because"])
                reasons = opened.enter_context(writer)
            yield RankedLists(fitted, histories, top, task, reasons)


@dataclass(frozen=True)
class RankedLists:
    fitted: Fitted
    histories: Block
    top: int
    task: Task
    reasons: TableWriter | None

    def __call__(self, users: pa.Array, excluded: Rows, rules: Rules, explain: bool) -> Rows:
        """The lists of some of the partition's users, in id order. With ``explain``, their reasons are written too."""
        histories = Histories.of(self.histories).for_users(self.histories.arrow("users"), users)
        histories, parts, causes = histories.followed_by(Histories.marking(excluded, EXCLUDED)), [Rows.empty(0)], []
        for rows in self.fitted.chunks(histories.lengths, self.top):
            self.task.heartbeat()
            ranked = self.fitted.rank(histories.take(rows), rules, self.top)
            parts.append(ranked.lists)
            self.task.count("CANDIDATES", ranked.candidate_count)
            if self.reasons and explain:
                entries, *found = ranked.causes()
                causes.append((ranked.lists.spread(rows).take(entries), ranked.lists.columns.take(entries), *found))
        if self.reasons and causes:
            owners, items, signals, amounts, phrases, because = map(np.concatenate, zip(*causes, strict=True))
            ids = self.fitted.item_ids
            self.reasons.write(
                named(owners, users),
                named(items, rules.shown_ids(ids)),
                named(signals, text_array(signal.name for signal in self.fitted.signals)),
                to_arrow(amounts),
                named(phrases, text_array(self.fitted.phrases)),
                ids.take(to_arrow(because, because != ABSENT)),
            )
        return Rows.stack(parts)
