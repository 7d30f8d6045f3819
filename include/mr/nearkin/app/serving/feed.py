"""Follows a catalogue's file, so that a sell-out or a new price counts with no run."""

import time
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import pyarrow as pa

from nearkin.contract.inputs import InputFile
from nearkin.errors import InputError
from nearkin.formats.catalogues.catalogue import Catalogue
from nearkin.formats.catalogues.id_column import Sold
from nearkin.formats.matching import text_array
from nearkin.items.rules.stored_catalogue import CatalogueColumns
from nearkin.items.settings import RecommendSettings
from nearkin.runs.days import list_source
from nearkin.storage import locate

_STILL_SECONDS = 0.25
_COLUMNS_PREPARED = 16
_LEAST_JUDGED = 20
"""Of fewer items than this, half may well go in a day."""


class FeedError(InputError):
    """The catalogue as it is now was not taken."""


def require_half(count: int, before: int, complaint: str) -> None:
    """Refuses a catalogue that has collapsed. The ``complaint`` has a place for each number."""
    if before >= _LEAST_JUDGED and 2 * count < before:
        raise InputError(f"It {complaint.format(f'{count:,}', f'{before:,}')}. If that is right, run on it.")


class HeldCatalogue(CatalogueColumns):
    """A catalogue in memory. It remembers the columns that it has prepared, since requests ask about the same few."""

    def __init__(self, catalogue: Catalogue) -> None:
        self.id, self.title, self.names = catalogue.id_name, catalogue.title_name, catalogue.names
        self.has_semicolons = catalogue.has_semicolons
        self.read_at = datetime.now(UTC).isoformat(timespec="seconds")
        columns = {self.id: catalogue.ids} | {name: catalogue.column(name) for name in self.names}
        self._columns = {name: pa.concat_arrays([column, text_array([""])]) for name, column in columns.items()}
        self.__setstate__({})

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "prepared"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, prepared=lru_cache(_COLUMNS_PREPARED)(super().prepared))

    def ids(self) -> pa.Array:
        return self._columns[self.id][:-1]

    def column(self, name: str) -> pa.Array:
        return self._columns[name]


class Feed:
    """A file, a folder, or a folder of days, of which the newest counts. It is read as the run read its catalogue."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._files: list[InputFile] | None = None

    def read_if_changed(self, settings: Mapping[str, Any], sold: Sold, *, anyway: bool) -> HeldCatalogue | None:
        """None if it is as it last was, or is being written."""
        settings = {**settings, "catalogue": self.path, "day": None, "engine": "local"}
        known, self._files = self._files, None
        if (files := self._listed(settings)) == known and not anyway:
            self._files = known
            return None
        # A file that is rewritten in place could otherwise be taken when it is half there.
        time.sleep(_STILL_SECONDS)
        if self._listed(settings) != files:
            return None
        self._files = files
        try:
            catalogue = HeldCatalogue(Catalogue.read(files, sold))
        except OSError:
            # Unlike a fault in the file, this may pass.
            self._files = None
            raise
        return catalogue if self._listed(settings) == files else None

    @staticmethod
    def _listed(settings: Mapping[str, Any]) -> list[InputFile]:
        return list_source(RecommendSettings.model_construct(**settings), "catalogue", locate).files
