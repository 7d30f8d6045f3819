"""Columns in; one store of them out, with a directory by item that the join refers to."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from nearkin.arrays import read_only
from nearkin.contract.block import Block
from nearkin.contract.context import Context, Facts, Inspection, Record
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.items.model.item_statistics import POPULARITY
from nearkin.items.model.vectors import item_ids
from nearkin.items.scoring.column_store import StoreFiles
from nearkin.items.scoring.column_store_kernels import HEAD, NO_ROW, REFERENCE, store_chunk
from nearkin.items.settings import RecommendSettings
from nearkin.items.similarity.columns import COLUMNS, read_columns
from nearkin.storage import Location


@dataclass(frozen=True)
class WrapColumns(Job[None]):
    """Copies all columns into the store's files, with items renumbered so that popular ones lie together."""

    is_quick = True
    columns: list[Location]
    popularity: Location
    number_type: str
    holds_own: bool

    def splits(self) -> list[None]:
        return [None]

    def map(self, split: None, task: Task) -> Note:
        by_popularity = Block.read(self.popularity)["order"]
        item_at = np.concatenate([np.sort(by_popularity[:HEAD]), by_popularity[HEAD:]])
        place_of = np.empty_like(item_at)
        place_of[item_at] = np.arange(len(item_at))
        references, own = np.zeros(len(place_of), REFERENCE), np.empty(len(place_of))
        references["place"] = place_of
        items = entries = rows = 0
        with (
            task.create("places") as places_file,
            task.create("similarities") as similarities_file,
            task.create("dense") as dense_file,
            ThreadPoolExecutor(1) as helper,
        ):
            writing: list[Future[int]] = []
            for chunk in read_columns(self.columns):
                task.heartbeat()
                span = slice(items, items + len(chunk.own))
                values = read_only(chunk.similarities.astype(self.number_type, copy=False))
                places, values, dense = store_chunk(chunk.offsets, chunk.neighbours, values, place_of, references[span])
                references["start"][span] += entries
                dense_rows = references["dense_row"][span]
                dense_rows[dense_rows != NO_ROW] += rows
                own[span] = chunk.own
                places_file.write(places.data)
                # These are written while the next chunk is arranged.
                _finish(writing)
                writing = [
                    helper.submit(similarities_file.write, values.data),
                    helper.submit(dense_file.write, dense.reshape(-1).data),
                ]
                items, entries, rows = span.stop, entries + len(places), rows + len(dense)
            _finish(writing)
        task.save("directory", Block(references=references.view(np.uint64), own=own, item_at=item_at))
        task.count("COLUMNS", items)
        task.count("ENTRIES", entries if self.holds_own else entries + items)


def _finish(writing: list[Future[int]]) -> None:
    """Wait for the writes, and raise any error of theirs."""
    for write in writing:
        write.result()


def run(context: Context[RecommendSettings]) -> Facts:
    source = context.work("cooccurrence")
    number_type, holds_own = source.facts["number_type"], source.facts["holds_own"]
    context.run(WrapColumns(source.files(COLUMNS), source.file(POPULARITY), number_type, holds_own))
    return {"number_type": number_type, "holds_own": holds_own}


def records(inspection: Inspection) -> Iterator[Record]:
    """Each item's column, as the store holds it."""
    ids = item_ids(inspection.works["item_index"]).to_pylist()
    store = StoreFiles.of(inspection.works["wrap_columns"]).open()
    for item, item_id in enumerate(ids):
        yield Record(item_id, {"column": store.record(ids, item)})
