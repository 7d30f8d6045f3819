"""The job that writes ``model/``: a copy of the fitted model's files, and every known user's history."""

import json
import shutil
from dataclasses import dataclass

import pyarrow as pa

from nearkin.contract.block import Block
from nearkin.contract.context import Context
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.formats.columns.id_list import IdFile, PairFile
from nearkin.formats.values import start_of_day
from nearkin.items.model.histories import EARLIER, EXCLUDED, Histories
from nearkin.items.model.history_job import HISTORIES
from nearkin.items.model.queries import Queries, Traits
from nearkin.items.model.returned import returns_in
from nearkin.items.model.vectors import ABSENT_USERS, earlier, partition_key
from nearkin.items.ranker.fitted import ModelFiles
from nearkin.items.ranker.published import DESCRIPTION, FORMAT
from nearkin.items.scoring.pairs import read_pairs, route
from nearkin.items.settings import RecommendSettings
from nearkin.items.tables import MODEL
from nearkin.kernels.numbering import number
from nearkin.storage import Location

_FILTERS = "filter-"


@dataclass(frozen=True)
class People:
    """The files about one range of users."""

    key: int
    histories: Location | None
    absent: Location | None
    """Those whom the model doesn't count, with what they have."""
    excluded: Location | None
    chosen: Location | None


@dataclass(frozen=True)
class WriteModel(Job[People | None]):
    """One task copies the model's files, and each of the others writes the histories of a range of users."""

    is_bookkeeping = True
    model: ModelFiles
    ranges: list[People]
    only_chosen: bool
    window_start: int | None

    def splits(self) -> list[People | None]:
        return [None, *self.ranges]

    def map(self, split: People | None, task: Task) -> Note:
        if split is not None:
            return self._write_histories(split, task)
        for name, file in self.model.files.items():
            task.heartbeat()
            with file.open() as source, task.create(f"{MODEL}/{name}") as copy:
                shutil.copyfileobj(source, copy, 1 << 20)
        description = {"format": FORMAT, "window_start": self.window_start, **self.model.description}
        with task.create(f"{MODEL}/{DESCRIPTION}") as copy:
            copy.write(json.dumps(description, indent=1).encode())
        return None

    def _write_histories(self, files: People, task: Task) -> None:
        parts, traits = [], Traits.of(self.model.description["traits"])
        if files.histories:
            histories = Histories.of(block := Block.read(files.histories))
            if self.only_chosen:
                # Those who are to get no list leave only what they must not be offered.
                is_chosen, queries = read_pairs(files.chosen, histories.height).lengths > 0, Queries(histories, traits)
                marks = [(queries.had, EARLIER), *([(queries.banned, EXCLUDED)] if traits.keep_owned else [])]
                others = [Histories.marking(rows.where(rows.spread(~is_chosen)), mark) for rows, mark in marks]
                histories = histories.where(histories.by_item(histories.items).spread(is_chosen)).followed_by(*others)
            parts.append((block.arrow("users"), histories))
        if files.absent:
            block = Block.read(files.absent)
            theirs = Histories.marking(earlier(block), EARLIER).followed_by(returns_in(block, traits.events))
            parts.append((block.arrow("users"), theirs))
        if files.excluded:
            users = Block.read(files.excluded).arrow("users")
            pairs = read_pairs(files.excluded, len(users))
            parts.append((users, Histories.marking(pairs.where(pairs.columns < traits.item_count), EXCLUDED)))
        users = number(pa.concat_arrays([users for users, _ in parts]))[0]
        if len(users):
            first, *rest = (histories.for_users(own, users) for own, histories in parts)
            task.save(f"{MODEL}/{HISTORIES}{files.key:06d}", first.followed_by(*rest).to_block(users))
            task.count("HISTORIES", len(users))


def write_model(context: Context[RecommendSettings]) -> None:
    settings, dropped = context.settings, context.files("drop_users")
    histories = {partition_key(file): file for file in context.work("signals").files(HISTORIES)}
    absent = {partition_key(file): file for file in context.work("user_vectors").files(ABSENT_USERS)}
    chosen = route(context, [IdFile(file) for file in context.files("users")], f"{_FILTERS}users-").files
    pairs = [PairFile(file) for file in context.files("exclude")]
    excluded = route(context, pairs, f"{_FILTERS}pairs-", with_strangers=True, dropped_users=dropped).files
    ranges = [
        People(key, histories.get(key), absent.get(key), excluded.get(key), chosen.get(key))
        for key in sorted({*histories, *absent, *excluded})
    ]
    start = start_of_day(settings.first_day, settings.timezone) if settings.first_day else None
    context.run(WriteModel(ModelFiles.of(context), ranges, settings.users is not None, start))
    context.discard(_FILTERS)
