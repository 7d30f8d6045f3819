"""Which of the catalogue's columns say what an item is like, and their text for the items of an index."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_128

from nearkin.arrays import Array, chunk_ranges, to_arrow, to_numpy
from nearkin.contract.block import Block
from nearkin.contract.context import Context
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.formats.catalogues.catalogue import name_among
from nearkin.formats.matching import match_places, text_array
from nearkin.formats.values import is_filled
from nearkin.items.describing.embeddings import vector_length
from nearkin.items.describing.words import hashes_of
from nearkin.items.model.vectors import INDEX
from nearkin.items.rules.stored_catalogue import StoredCatalogue
from nearkin.items.settings import RecommendSettings
from nearkin.kernels.chance import mixed
from nearkin.storage import Location

_CHARACTERS = 100, 1000
"""The least and the most that are read of a cell: its first."""
_CHARACTERS_A_COLUMN = 100_000_000
_BYTES_AT_ONCE = 1 << 20
_BYTES_A_CELL = 32
_CHANGING = re.compile(
    r"stock|inventory|quantity|qty|price|cost|margin|discount|sale|sold|seller|sellable|rank|popular|rating|review"
    r"|status|availab|active|publish|visib|promo|featured|badge|label|flag|updated|modified|url|link|image"
)
_LASTING_NUMBER = re.compile(r"categ|brand|depart|aisle|class|type|group|genre|tag|vendor|author|year|size|weight")
_AMOUNT_OR_TIME = r"^\W*([A-Z]{3} ?)?[0-9][0-9.,:/ TZ+-]*([A-Z]{3}|\W*)$"
_YES_OR_NO = ("yes", "no", "y", "n", "true", "false", "t", "f", "0", "1", "x", "on", "off", "")
_SAMPLE = 10_000


def is_lasting(name: str, column: pa.Array) -> bool:
    """Whether a column is evidence by default: not if it follows from sales or changes often, as prices do."""
    cells = pc.utf8_trim_whitespace(pc.utf8_slice_codeunits(column[:_SAMPLE], 0, 100))
    if _CHANGING.search(name.lower()) or to_numpy(pc.is_in(pc.utf8_lower(cells), text_array(_YES_OR_NO))).all():
        return False
    is_number = to_numpy(pc.match_substring_regex(cells, _AMOUNT_OR_TIME))[to_numpy(pc.binary_length(cells)) > 0]
    return bool(_LASTING_NUMBER.search(name.lower()) or is_number.mean() < 0.9)


class Part(NamedTuple):
    """The describing cells of some items."""

    items: Array
    cells: dict[str, pa.Array]


@dataclass(frozen=True)
class Descriptions(Job[None]):
    """The describing columns of a catalogue. As a job it notes their names, and a digest of their text."""

    index: Location
    catalogue: StoredCatalogue
    asked: str | None

    @classmethod
    def of(cls, context: Context[RecommendSettings], twins: str = "") -> "Descriptions | None":
        """For the items of the index whose stage has that prefix. None without a catalogue."""
        catalogue, index = StoredCatalogue.of(context.work("read_catalogue")), context.work(f"{twins}item_index")
        return cls(index.file(INDEX), catalogue, context.settings.describe) if catalogue else None

    def item_ids(self) -> pa.Array:
        return Block.read(self.index).arrow("items")

    def chosen(self) -> dict[str, int]:
        """Their names, each with the length of its vectors, or with 0 if it holds none."""
        names = self.catalogue.names
        if self.asked is not None:
            asked = [name.strip() for name in self.asked.split(",") if name.strip().lower() != "none"]
            names = [name_among(names, name, "--describe") for name in asked]
        chosen = {}
        for name in names:
            columns = (column for (column,) in self.catalogue.blocks([name]))
            first = next((column for column in columns if is_filled(column).any()), text_array([]))
            if (length := vector_length(first)) or self.asked is not None or is_lasting(name, first):
                chosen[name] = length
        return chosen

    def parts(self, chosen: dict[str, int]) -> Iterator[Part]:
        """The ``chosen`` columns of the items that the catalogue has, about a MiB at a time, in its order."""
        rows = match_places(self.item_ids(), self.catalogue.ids())
        most = int(np.clip(_CHARACTERS_A_COLUMN // max(len(rows), 1), *_CHARACTERS))
        items = np.argsort(rows, kind="stable").astype(np.uint32)
        rows, first = rows[items], 0
        for block in self.catalogue.blocks(list(chosen)) if chosen else ():
            inside = slice(*np.searchsorted(rows, np.array([first, first + len(block[0])], np.uint32)))
            places, first = to_arrow(rows[inside] - np.uint32(first)), first + len(block[0])
            cells = {
                name: (column if chosen[name] else pc.utf8_slice_codeunits(column, 0, most)).take(places)
                for name, column in zip(chosen, block, strict=True)
            }
            sizes = sum(to_numpy(pc.binary_length(column)) + _BYTES_A_CELL for column in cells.values())
            for start, stop in chunk_ranges(np.asarray(sizes) / _BYTES_AT_ONCE) if len(places) else ():
                yield Part(items[inside][start:stop], {name: column[start:stop] for name, column in cells.items()})

    def columns(self) -> dict[str, pa.Array]:
        """Each whole, with a row an item. An item that the catalogue lacks has empty text."""
        parts, count = list(self.parts(chosen := self.chosen())), len(self.item_ids())
        items = np.concatenate([np.arange(0), *(part.items for part in parts)])
        rows = np.full(count, len(items))
        rows[items] = np.arange(len(items))
        return {
            name: pa.concat_arrays([*(part.cells[name] for part in parts), text_array([""])]).take(to_arrow(rows))
            for name in chosen
        }

    def splits(self) -> list[None]:
        return [None]

    def map(self, split: None, task: Task) -> Note:
        chosen, digests = self.chosen(), np.zeros(len(self.item_ids()), np.uint64)
        for items, cells in self.parts(chosen):
            task.heartbeat()
            for column in cells.values():
                digests[items] = mixed(digests[items] + hashes_of(column))
        return list(chosen), xxh3_128(digests.data).hexdigest()


def described_by(context: Context[RecommendSettings], twins: str = "") -> tuple[list[str], str]:
    """The names of the columns that are evidence, and a digest of what they say of the index's items."""
    if (descriptions := Descriptions.of(context, twins)) is None:
        return [], ""
    names, digest = context.run(descriptions, on_driver=True).mapped[0]
    return names, digest
