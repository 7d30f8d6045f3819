"""The last stage of ``nearkin evaluate``: lists and held-out rows in; their metrics beside the baselines' out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from nearkin.arrays import to_numpy
from nearkin.contract.context import Context, Facts
from nearkin.contract.inputs import InputFile
from nearkin.errors import InputError
from nearkin.formats.columns.ratings import RatingsFile
from nearkin.formats.matching import text_array
from nearkin.ingest.events.kinds import EventKinds
from nearkin.ingest.events.parsed import Parsed
from nearkin.items.measuring.measure_lists import Trial, measure_held_out, measure_lists
from nearkin.items.settings import EvaluateSettings
from nearkin.items.stages.partial_multiply import rules_of
from nearkin.items.stages.read_ratings import open_files
from nearkin.items.tuning.holdout import LoadedRows


@dataclass(frozen=True)
class TestFile:
    """A file of later rows, read as the input was. Events that the input lacks are left out."""

    file: RatingsFile
    events: EventKinds
    timezone: str

    def rows(self) -> Iterator[LoadedRows]:
        names = text_array(self.events.names)
        for span in self.file.table.spans(1 << 62):
            for rows in self.file.read(span, "auto", self.timezone):
                events = np.full(len(rows.users), self.events.is_goal.argmax())
                if len(names) and rows.events is not None:
                    rows = rows.where(to_numpy(pc.is_in(rows.events, names)))
                    events = to_numpy(pc.index_in(rows.events, names))
                ratings = np.ones(len(events)) if rows.ratings is None else rows.ratings
                if len(names) and not self.file.choices.weights:
                    ratings = ratings * np.array(self.events.weights)[events]
                yield LoadedRows(rows.users, rows.items, ratings, rows.times, events, rows.values)


def open_test(
    files: Sequence[InputFile], settings: EvaluateSettings, events: EventKinds, like: Sequence[InputFile] = ()
) -> list[TestFile]:
    if not (opened := [TestFile(file, events, settings.timezone) for file in open_files(files, settings, like)]):
        raise InputError(f"The test input {', '.join(settings.test)} is empty.")
    return opened


def run(context: Context[EvaluateSettings]) -> Facts:
    rules = rules_of(context) if context.settings.has_rules else None
    if not context.settings.test:
        return {"report": measure_held_out(context, rules=rules)}
    rows = context.work("read_ratings")
    files = open_test(context.files("test"), context.settings, Parsed.of(rows).events, context.files("input"))
    is_timed = all("time" in test.file.positions for test in files)
    trial = Trial(rows, files, "the test rows", in_order=is_timed, are_later=True, are_foreign=True)
    return {"report": measure_lists(context, trial, rules=rules)}
