"""A result's lists as flat arrays, with no Python object for a user."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Array, to_arrow, to_numpy
from nearkin.formats.matching import as_text, keys_of
from nearkin.kernels.hashing import ABSENT, TextTable

_WHOLE_NUMBER = re.compile(r"(0|-?[1-9][0-9]*)\.0+")
_UUID = re.compile(r"\{?[0-9a-fA-F]{8}(-?[0-9a-fA-F]{4}){3}-?[0-9a-fA-F]{12}\}?")


def key_of(text: str) -> str:
    """``keys_of`` for one id, which through Arrow would cost more than the rest of a request."""
    if len(text) < 32 and "." not in text:
        return text
    if whole := _WHOLE_NUMBER.fullmatch(text):
        return whole[1]
    return text.strip("{}").replace("-", "").lower() if _UUID.fullmatch(text) else text


class IdIndex:
    """Finds ids' positions, in whichever way they are typed. An equal text comes first."""

    def __init__(self, ids: pa.Array) -> None:
        texts, keys, self._count = as_text(ids), keys_of(ids), len(ids)
        self._table = TextTable(texts if keys.equals(texts) else pa.concat_arrays([texts, keys]))

    def find(self, text: str) -> int | None:
        (row,) = self.find_all([text]).tolist()
        return None if row == ABSENT else row

    def find_all(self, texts: Sequence[str]) -> Array:
        """``ABSENT`` for those that it lacks."""
        rows = self._table.find(texts)
        for place in (rows >= self._count).nonzero()[0].tolist():
            row, text = rows[place], texts[place]
            if row == ABSENT and (others := [key_of(text), text.strip(), key_of(text.strip())]) != [text] * 3:
                row = next((found for found in self._table.find(others) if found != ABSENT), ABSENT)
            rows[place] = row if row == ABSENT else row % self._count
        return rows


class Lists:
    """A table whose rows come by owner. ``columns`` are what ``convert`` makes of its batches, joined."""

    def __init__(
        self, batches: Iterable[pa.Table], owner: str, convert: Callable[[pa.Table], Mapping[str, Array]]
    ) -> None:
        owners, starts, rows = [], [], 0
        pieces: dict[str, list[Array]] = {}
        for batch in batches:
            ids = batch[owner].combine_chunks()
            firsts = _firsts(ids)
            owners.append(ids.take(to_arrow(firsts)))
            starts.append(firsts + rows)
            rows += len(batch)
            for name, values in convert(batch).items():
                pieces.setdefault(name, []).append(values)
        # A list may run on from one batch into the next.
        firsts = _firsts(ids := pa.concat_arrays(owners))
        self.owners = ids.take(to_arrow(firsts))
        self.offsets = np.append(np.concatenate(starts)[firsts], rows)
        self.columns = {name: np.concatenate(pieces.pop(name)) for name in list(pieces)}
        self._index, self._offsets = IdIndex(self.owners), self.offsets.data

    def span(self, owner: str) -> slice | None:
        row = self._index.find(owner)
        return None if row is None else slice(self._offsets[row], self._offsets[row + 1])


def _firsts(ids: pa.Array) -> Array:
    """Where each run of one id starts."""
    if not len(ids):
        return np.empty(0, np.int64)
    return np.flatnonzero(np.append(True, to_numpy(pc.not_equal(ids[1:], ids[:-1]))))
