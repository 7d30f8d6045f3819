"""The last stage of ``nearkin evaluate``: lists and held-out rows in; their metrics beside the baselines' out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc

from nearkin.arrays import Array, to_numpy
from nearkin.contract.context import Context, Facts
from nearkin.contract.inputs import InputFile
from nearkin.errors import InputError
from nearkin.formats.bad_rows import BadRows
from nearkin.formats.columns.ratings import Events, RatingsFile, Sorted
from nearkin.formats.matching import as_text, text_array
from nearkin.ingest.events.kinds import EventKinds
from nearkin.ingest.events.parsed import Parsed
from nearkin.ingest.events.returns import Latest, Ledger, are_whole, pair_keys
from nearkin.items.measuring.measure_lists import Trial, measure_held_out, measure_lists
from nearkin.items.newcomers.fit_job import fit_tastes
from nearkin.items.settings import EvaluateSettings
from nearkin.items.stages.partial_multiply import rules_of
from nearkin.items.stages.read_ratings import open_files
from nearkin.items.tables import PROFILES
from nearkin.items.tuning.holdout import LoadedRows


@dataclass(frozen=True)
class TestFile:
    """A file of later rows, read as the input was. Events that the input lacks are left out."""

    file: RatingsFile
    events: EventKinds
    timezone: str
    returned: Latest | None = None
    """The whole returns among all the test's rows. The purchases before them are left out."""

    def batches(self) -> Iterator[Sorted]:
        for span in self.file.table.spans(1 << 62):
            yield from self.file.read_sorted(span, "auto", self.timezone, BadRows(None))

    def known(self, rows: Events) -> tuple[Events, Array]:
        """The rows of the input's events, and their positions among those."""
        names = text_array(self.events.names)
        if not len(names) or rows.events is None:
            return rows, np.full(len(rows.users), self.events.is_goal.argmax())
        rows = rows.where(to_numpy(pc.is_in(rows.events, names)))
        return rows, to_numpy(pc.index_in(rows.events, names))

    def rows(self) -> Iterator[LoadedRows]:
        for rows, events in (self.known(batch.rows) for batch in self.batches() if len(batch.rows.users)):
            ratings = np.ones(len(events)) if rows.ratings is None else rows.ratings
            if self.events.names and not self.file.choices.weights:
                ratings = ratings * np.array(self.events.weights)[events]
            loaded = LoadedRows(rows.users, rows.items, ratings, rows.times, events, rows.values)
            if self.returned:
                loaded = loaded.where(~loaded.is_goal(self.events) | ~self.returned.follows(_ledger(rows)))
            yield loaded


def _ledger(rows: Events) -> Ledger:
    return Ledger.of(pair_keys(as_text(rows.users), as_text(rows.items)), rows.times, rows.quantities)


def _whole_returns(files: Sequence[TestFile]) -> Ledger:
    returns = Ledger.joined(_ledger(batch.returns) for file in files for batch in file.batches() if batch.returns)
    purchases = []
    for file in files:
        for rows, events in (file.known(batch.rows) for batch in file.batches() if len(batch.rows.users)):
            own = _ledger(rows)
            purchases.append(own.where(file.events.is_goal[events] & np.isin(own.pairs, returns.pairs)))
    return returns.where(are_whole(returns, Ledger.joined(purchases)))


def open_test(
    files: Sequence[InputFile], settings: EvaluateSettings, events: EventKinds, like: Sequence[InputFile] = ()
) -> list[TestFile]:
    if not (opened := [TestFile(file, events, settings.timezone) for file in open_files(files, settings, like)]):
        raise InputError(f"The test input {', '.join(settings.test)} is empty.")
    returned = Latest(_whole_returns(opened)) if settings.returns else None
    return [replace(file, returned=returned) for file in opened]


def run(context: Context[EvaluateSettings]) -> Facts:
    rules = given if (given := rules_of(context)).change_lists else None
    is_used = context.settings.profiles is not None and fit_tastes(context, None, ())["used"]
    profiles = context.file(PROFILES) if is_used else None
    if not context.settings.test:
        return {"report": measure_held_out(context, rules=rules, profiles=profiles)}
    rows = context.work("read_ratings")
    files = open_test(context.files("test"), context.settings, Parsed.of(rows).events, context.files("input"))
    is_timed = all("time" in test.file.positions for test in files)
    trial = Trial(rows, files, "the test rows", in_order=is_timed, are_later=True, are_foreign=True)
    return {"report": measure_lists(context, trial, rules=rules, profiles=profiles)}
