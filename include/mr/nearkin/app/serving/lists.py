"""A result's lists as flat arrays, with no Python object for a user."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Array, offsets_of, to_arrow, to_numpy
from nearkin.formats.matching import as_text, keys_of

# A search among whole objects is several times as quick, so it comes first.
_SIGNPOST_STEP = 32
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
    """Finds an id's position, in whichever way it is typed."""

    def __init__(self, ids: pa.Array) -> None:
        keys = keys_of(ids)
        order = pc.sort_indices(keys)
        keys = keys.take(order)
        rows = to_numpy(order).astype(np.uint32)
        self._rows = rows.data
        self._keys = memoryview(keys.buffers()[2] or b"")
        self._offsets = offsets_of(to_numpy(pc.binary_length(keys))).data
        self._signposts = [self._key_at(place) for place in range(0, len(ids), _SIGNPOST_STEP)]
        repeats = np.flatnonzero(to_numpy(pc.equal(keys[1:], keys[:-1]))) if len(ids) else np.empty(0, np.int64)
        alike = rows[np.union1d(repeats, repeats + 1)]
        self._sharing_a_key: dict[str, int] = dict(
            zip(as_text(ids.take(to_arrow(alike))).to_pylist(), alike.tolist(), strict=True)
        )

    def find(self, text: str) -> int | None:
        if text in self._sharing_a_key:
            return self._sharing_a_key[text]
        key = key_of(text).encode(errors="replace")
        if passed := bisect_right(self._signposts, key):
            first = (passed - 1) * _SIGNPOST_STEP
            places = range(first, min(first + _SIGNPOST_STEP, len(self._rows)))
            place = places[bisect_right(places, key, key=self._key_at) - 1]
            if self._key_at(place) == key:
                return self._rows[place]
        return None if text == text.strip() else self.find(text.strip())

    def _key_at(self, place: int) -> bytes:
        return self._keys[self._offsets[place] : self._offsets[place + 1]].tobytes()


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
