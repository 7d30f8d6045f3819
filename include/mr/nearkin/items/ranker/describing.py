"""Which of the catalogue's columns say what an item is like, and their text for the items of an index."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_128

from nearkin.arrays import to_arrow, to_numpy
from nearkin.contract.block import Block
from nearkin.contract.context import Context
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.formats.catalogues.catalogue import name_among
from nearkin.formats.matching import match_places, text_array
from nearkin.items.model.vectors import INDEX
from nearkin.items.rules.stored_catalogue import StoredCatalogue
from nearkin.items.settings import RecommendSettings
from nearkin.storage import Location

MOST_CHARACTERS = 1000
"""Of a cell: its first."""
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

    def columns(self) -> dict[str, pa.Array]:
        """Each as text, with a row an item. An item that the catalogue lacks has empty text."""
        names, ids = self.catalogue.names, self.catalogue.ids()
        if self.asked is None:
            first = next(self.catalogue.blocks(names))
            chosen = [name for name, column in zip(names, first, strict=True) if is_lasting(name, column)]
        else:
            asked = [name.strip() for name in self.asked.split(",") if name.strip().lower() != "none"]
            chosen = [name_among(names, name, "--describe") for name in asked]
        rows = to_arrow(np.minimum(match_places(Block.read(self.index).arrow("items"), ids), len(ids)))
        return {name: self._shortened(name).take(rows) for name in chosen}

    def _shortened(self, name: str) -> pa.Array:
        parts = (pc.utf8_slice_codeunits(part, 0, MOST_CHARACTERS) for (part,) in self.catalogue.blocks([name]))
        return pa.concat_arrays([*parts, text_array([""])])

    def splits(self) -> list[None]:
        return [None]

    def map(self, split: None, task: Task) -> Note:
        columns, digest = self.columns(), xxh3_128()
        for column in columns.values():
            digest.update(to_numpy(pc.binary_length(column)).tobytes())
            digest.update(column.buffers()[2] or b"")
        return list(columns), digest.hexdigest()


def described_by(context: Context[RecommendSettings], twins: str = "") -> tuple[list[str], str]:
    """The names of the columns that are evidence, and a digest of what they say of the index's items."""
    if (descriptions := Descriptions.of(context, twins)) is None:
        return [], ""
    names, digest = context.run(descriptions, on_driver=True).mapped[0]
    return names, digest
