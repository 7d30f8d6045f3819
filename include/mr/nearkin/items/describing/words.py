"""The tokens of a column of text: its cells' values and words, in any script, each as a 64-bit hash."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Array, to_arrow, to_numpy
from nearkin.kernels.chance import mixed
from nearkin.kernels.compile import kernel_writing

# Vowel signs and accents are marks, and belong to their word.
_BETWEEN_WORDS = r"[^\pL\pM\pN]+"
_JOINERS = r"[\x{200C}\x{200D}\x{AD}]"
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\x{30FC}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_NUMBER = r"^-?[0-9]+(\.[0-9]+)?$"


class Tokens(NamedTuple):
    """Tokens, and the row of the cell that each was found in. A cell may have one several times."""

    rows: Array
    hashes: Array

    def of_column(self, salt: Array) -> "Tokens":
        """Made to differ from those of columns with another ``salt``."""
        return Tokens(self.rows, mixed(self.hashes + salt))


def hashes_of(text: pa.Array) -> Array:
    _, offsets, data = text.buffers()
    starts = np.frombuffer(offsets or bytes(4), np.int32, len(text) + 1, 4 * text.offset)
    return mixed(_fnv(starts, np.frombuffer(data or b"", np.uint8)))


def folded(text: pa.Array) -> pa.Array:
    """In lower case, with one coding for each letter."""
    if not to_numpy(pc.string_is_ascii(text)).all():
        text = pc.replace_substring_regex(pc.utf8_normalize(text, "NFKD"), _JOINERS, "")
    return pc.utf8_lower(text)


def values_in(text: pa.Array) -> Tokens:
    """Each cell's value, or its several between bars."""
    lists = pc.split_pattern(text, "|")
    return _filled(to_numpy(pc.list_parent_indices(lists)), pc.utf8_trim_whitespace(pc.list_flatten(lists)))


def words_in(text: pa.Array) -> Iterator[Tokens]:
    """In a script that is written without spaces, each character counts as a word, and so does each pair."""
    if has_unspaced := to_numpy(pc.match_substring_regex(text, _UNSPACED)).any():
        text = pc.replace_substring_regex(text, rf"({_UNSPACED}\pM*)", r" \1 ")
    lists = pc.split_pattern_regex(text, _BETWEEN_WORDS)
    rows, words = to_numpy(pc.list_parent_indices(lists)), pc.list_flatten(lists)
    # A cell with no space is a code or a number, not prose.
    is_prose = to_numpy(pc.match_substring(text, " "))[rows]
    rows, words = rows[is_prose], words.filter(to_arrow(is_prose))
    # Without a last s, many languages' plurals are their singulars.
    yield _filled(rows, pc.ascii_rtrim(words, "s"))
    if has_unspaced:
        is_character, hashes = to_numpy(pc.match_substring_regex(words, _UNSPACED)), hashes_of(words)
        firsts = np.flatnonzero(is_character[:-1] & is_character[1:] & (rows[:-1] == rows[1:]))
        yield Tokens(rows[firsts], mixed(hashes[firsts]) + hashes[firsts + 1])


def numbers_in(text: pa.Array) -> tuple[Array, Array]:
    """The rows whose cell is a plain number, and those numbers."""
    rows = np.flatnonzero(to_numpy(pc.match_substring_regex(text, _NUMBER)))
    return rows, to_numpy(text.take(to_arrow(rows)).cast(pa.float64()))


def _filled(rows: Array, texts: pa.Array) -> Tokens:
    is_filled = to_numpy(pc.binary_length(texts)) > 0
    return Tokens(rows[is_filled], hashes_of(texts)[is_filled])


@kernel_writing()
def _fnv(starts: Array, data: Array) -> Array:
    """The FNV-1a hash of each span of the bytes."""
    hashes = np.empty(len(starts) - 1, np.uint64)
    for row in range(len(hashes)):
        state = np.uint64(0xCBF29CE484222325)
        for at in range(starts[row], starts[row + 1]):
            state = (state ^ np.uint64(data[at])) * np.uint64(0x100000001B3)
        hashes[row] = state
    return hashes
