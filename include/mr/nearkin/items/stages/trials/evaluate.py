"""The last stage of ``nearkin evaluate``: lists and held-out rows in; their metrics beside the baselines' out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import to_numpy
from nearkin.contract.context import Context, Facts
from nearkin.contract.inputs import InputFile
from nearkin.errors import InputError
from nearkin.formats.columns.ratings import RatingsFile
from nearkin.formats.matching import text_array
from nearkin.ingest.events.parsed import Parsed
from nearkin.items.settings import EvaluateSettings
from nearkin.items.stages.read_ratings import open_files
from nearkin.items.tuning.holdout import LoadedRows
from nearkin.items.tuning.measure_lists import measure_held_out, measure_lists


@dataclass(frozen=True)
class TestFile:
    """A file of later rows, of which those with a goal's event are wanted."""

    file: RatingsFile
    goals: Sequence[str]

    def pairs(self) -> Iterator[tuple[pa.Array, pa.Array]]:
        return ((rows.users, rows.items) for rows in map(LoadedRows.liked, self._rows()))

    def disliked(self) -> int:
        return sum(len(rows.users) - len(rows.liked().users) for rows in self._rows())

    def _rows(self) -> Iterator[LoadedRows]:
        for span in self.file.table.spans(1 << 62):
            for rows in self.file.read(span, "auto", "UTC"):
                if self.goals and rows.events is not None:
                    rows = rows.where(to_numpy(pc.is_in(rows.events, text_array(self.goals))))
                yield LoadedRows(rows.users, rows.items, rows.ratings)


def open_test(files: Sequence[InputFile], settings: EvaluateSettings, goals: Sequence[str]) -> list[TestFile]:
    if not (opened := [TestFile(file, goals) for file in open_files(files, settings)]):
        raise InputError(f"The test input {', '.join(settings.test)} is empty.")
    return opened


def run(context: Context[EvaluateSettings]) -> Facts:
    if not context.settings.test:
        return {"report": measure_held_out(context)}
    files = open_test(context.files("test"), context.settings, Parsed.of(context.work("read_ratings")).events.goals)
    disliked = sum(file.disliked() for file in files)
    return {"report": measure_lists(context, context.work("read_ratings"), files, "the test rows", disliked)}
