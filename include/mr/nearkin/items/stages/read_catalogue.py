"""The catalogue in; its ids and its columns, as a ``StoredCatalogue``, out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from nearkin.contract.block import Block
from nearkin.contract.context import Context, Facts, Inspection, Record
from nearkin.contract.inputs import InputFile
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.formats.catalogues.catalogue import Catalogue
from nearkin.formats.catalogues.id_column import Sold
from nearkin.formats.table import InputTable
from nearkin.ingest.events.parsed import Parsed, joined_ids
from nearkin.ingest.sources import database_table
from nearkin.items.model.vectors import CATALOGUE
from nearkin.items.rules.stored_catalogue import COLUMNS, StoredCatalogue
from nearkin.items.settings import RecommendSettings
from nearkin.kernels.numbering import distinct
from nearkin.units import counted

_SAMPLED_BLOCKS, _SAMPLED_ROWS = 8, 1 << 16


@dataclass(frozen=True)
class ReadCatalogue(Job[None]):
    """Saves the catalogue's ids and columns. Notes the columns' names, and where each one's blocks lie."""

    files: Sequence[InputFile]
    table: InputTable | None
    parsed: Parsed
    item_column: str

    def splits(self) -> list[None]:
        return [None]

    def map(self, split: None, task: Task) -> Note:
        sold = Sold(self._some_items(), self.item_column)
        catalogue = Catalogue([self.table], sold) if self.table else Catalogue.read(self.files, sold)
        task.save(CATALOGUE, Block(ids=catalogue.ids))
        places = []
        with task.create(COLUMNS) as file:
            for columns in catalogue.blocks(catalogue.names):
                task.heartbeat()
                places.append([file.tell()])
                for column in columns:
                    Block(values=column).write(file)
                    places[-1].append(file.tell())
        task.count("ITEMS", len(catalogue.ids))
        task.count("ROWS_MERGED", catalogue.merged_rows)
        names = {"columns": catalogue.names, "id": catalogue.id_name, "title": catalogue.title_name}
        return names | {"places": places, "has_semicolons": catalogue.has_semicolons}

    def _some_items(self) -> pa.Array:
        """A sample of the input's items, by which the catalogue's column of ids is recognised."""
        blocks, kind = [stored for stored in self.parsed.blocks if not stored.before_window], self.parsed.item_type
        items = (stored.read().arrow("items") for stored in blocks[:: len(blocks) // _SAMPLED_BLOCKS + 1])
        return distinct(joined_ids([distinct(some)[:_SAMPLED_ROWS] for some in items], kind)).sort()


def run(context: Context[RecommendSettings]) -> Facts:
    table, ratings = database_table(context.settings, "catalogue"), context.work("read_ratings")
    if context.settings.catalogue is None and table is None:
        return {"columns": []}
    job = ReadCatalogue(context.files("catalogue"), table, Parsed.of(ratings), ratings.facts["item_column"])
    facts: Facts = context.run(job, on_driver=True).mapped[0]
    context.tell(f"Read the catalogue's columns as id = {facts['id']!r}, title = {facts['title']!r}.")
    if merged := context.counter("ROWS_MERGED"):
        context.tell(f"Merged {counted(merged, 'row')} of the catalogue into earlier rows of the same item.")
    return facts


def records(inspection: Inspection) -> Iterator[Record]:
    """Each item's values, by column."""
    if catalogue := StoredCatalogue.of(inspection.works["read_catalogue"]):
        blocks = ([column.to_pylist() for column in block] for block in catalogue.blocks(catalogue.names))
        rows = (row for block in blocks for row in zip(*block, strict=True))
        for item, values in zip(catalogue.ids().to_pylist(), rows, strict=True):
            yield Record(item, dict(zip(catalogue.names, values, strict=True)))
