"""A result's items by title. They are read once, and kept while they stay the same."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from nearkin.formats.matching import as_text, keys_of, match_places, text_array
from nearkin.items.tables import ITEMS, TITLE
from nearkin.results.result import Result

_MOST_WORDS = 8
# Phones and word processors type the first kind, and exports hold either.
_LOOKALIKES = {"[‘’‚‛ʼ′`´]": "'", "[“”„‟″«»]": '"', r"[\p{Pd}−]": "-"}  # noqa: RUF001


@dataclass(frozen=True)
class Titles:
    ids: pa.Array = field(default_factory=lambda: text_array([]))
    """As text, the most popular first."""
    titles: pa.Array = field(default_factory=lambda: text_array([]))
    """Empty for an item that has none."""

    def of(self, ids: Iterable[str]) -> dict[str, str]:
        """For those that are known, by the id as it is given."""
        given = list(ids)
        keys = keys_of(text_array(given))
        places = pc.indices_nonzero(pc.is_in(self._keys, keys))
        found = match_places(text_array(given), self.ids.take(places)).tolist()
        titles = self.titles.take(places).to_pylist()
        return {one: titles[place] for one, place in zip(given, found, strict=True) if place < len(titles)}

    def search(self, text: str) -> pa.Array:
        """The ids whose titles hold every word, or that the text names as the page does. Exact titles come first."""
        asked, chosen = _fold(text), pc.not_equal(self.titles, "")
        for word in asked.split()[:_MOST_WORDS]:
            chosen = pc.and_(chosen, pc.match_substring(self._folded, word))
        if copied := self._copied(text):
            chosen = pc.or_(chosen, pc.is_in(self.ids, text_array(copied).cast(self.ids.type)))
        is_inexact = pc.not_equal(self._folded.filter(chosen), asked)
        return self.ids.filter(chosen).take(pc.sort_indices(is_inexact))

    def starting_with(self, text: str) -> pa.Array:
        """The ids, other than the text itself, whose titles are the text or start with it and a space."""
        asked = _fold(text)
        chosen = pc.or_(pc.equal(self._folded, asked), pc.starts_with(self._folded, f"{asked} "))
        return self.ids.filter(pc.and_(chosen, pc.not_equal(self.ids, text.strip())))

    def _copied(self, text: str) -> list[str]:
        """The ids that follow their own titles in the text, as in a line of a list, with or without its figures."""
        words, line = text.split(), f" {_fold(text)} "
        phrases = {
            " ".join(words[start : start + length])
            for start in range(1, len(words))
            for length in range(1, _MOST_WORDS + 1)
        }
        return [one for one, title in self.of(phrases).items() if title and f" {_fold(f'{title} {one}')} " in line]

    @cached_property
    def exist(self) -> bool:
        return bool(pc.any(pc.not_equal(self.titles, "")).as_py())

    @cached_property
    def _keys(self) -> pa.Array:
        return keys_of(self.ids)

    @cached_property
    def _folded(self) -> pa.Array:
        return _folded(self.titles)


def titles_for(result: Result) -> Titles:
    """The result's items, with the titles that its run's catalogue gave them."""
    if ITEMS not in result.manifest.tables:
        return Titles()
    kept = _kept(str(result.output), result.manifest.keys[ITEMS])
    if not kept:
        kept.append(_read(result))
    return kept[0]


@lru_cache(maxsize=6)
def _kept(output: str, items: str) -> list[Titles]:
    """The place where the titles of one table of items are remembered, by the table's key."""
    return []


def _read(result: Result) -> Titles:
    rows = result.read(ITEMS).sort_by([("share", "descending")])
    ids = as_text(rows["item"].combine_chunks())
    titles = rows[TITLE].combine_chunks() if TITLE in rows.column_names else pa.nulls(len(ids), pa.string())
    return Titles(ids, titles.fill_null(""))


def _fold(text: str) -> str:
    return str(_folded(text_array([text]))[0].as_py())


def _folded(texts: pa.Array) -> pa.Array:
    """Without case or accents, with plain quotes and dashes, and with one space between words."""
    for marks, plain in _LOOKALIKES.items():
        texts = pc.replace_substring_regex(texts, marks, plain)
    texts = pc.replace_substring_regex(pc.utf8_normalize(pc.utf8_lower(texts), "NFKD"), r"\p{Mn}", "")
    return pc.utf8_trim_whitespace(pc.replace_substring_regex(texts, r"\s+", " "))
