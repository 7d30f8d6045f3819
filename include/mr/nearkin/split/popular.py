"""The popular arm's lists: bestsellers, under all the rules of another result."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from nearkin.arrays import offsets_of, to_arrow
from nearkin.contract.block import Block
from nearkin.contract.inputs import InputFile
from nearkin.contract.settings import JobSettings
from nearkin.errors import InputError
from nearkin.formats.columns.id_list import PairFile
from nearkin.formats.matching import match_places, matches, text_array
from nearkin.items.model.queries import Queries
from nearkin.items.model.vectors import INDEX, never_again, owned, vector_files
from nearkin.items.ranker.published import PublishedModel
from nearkin.items.rules.published import as_listed, published_rules
from nearkin.items.tables import MODEL
from nearkin.kernels.numbering import ABSENT, positions
from nearkin.kernels.sparse import Rows, beside
from nearkin.results.result import Result
from nearkin.storage import Locate, Location


class Listed(NamedTuple):
    users: pa.Array
    lists: Rows
    withheld: Rows
    """What each must not be offered, as 0. Where repurchases are capped, also what they have had, as 1."""


@dataclass(frozen=True)
class Bestsellers:
    """A result. One with no model doesn't publish who has had what, so it comes with its work and its exclusions."""

    result: Result
    index: Location | None = None
    vectors: Sequence[Location] = ()
    exclusions: Sequence[InputFile] = ()

    @classmethod
    def of(cls, result: Result, locate: Locate) -> Self:
        if MODEL in result.manifest.tables:
            return cls(result)
        try:
            works = result.inspection(["item_index", "user_vectors"]).works
        except InputError as error:
            raise InputError(f"A popular arm needs to know what each user has had. {error}") from None
        saved, exclusions = result.manifest.settings, []
        notation = JobSettings.parse({name: saved[name] for name in saved.keys() & JobSettings.model_fields}).notation
        for file in (locate(listed["path"]) for listed in result.manifest.inputs.get("exclude", ())):
            if (entry := file.stat()) is None:
                raise InputError(f"A popular arm obeys the --exclude of {result.output}, but {file} is gone.")
            exclusions.append(InputFile(file, entry.size, entry.version, notation=notation))
        return cls(result, works["item_index"].file(INDEX), vector_files(works["user_vectors"]), exclusions)

    def lists(self, users: pa.Array) -> Iterator[Listed]:
        """For some of the result's users, a partition at a time. Items are positions in its table ``items``."""
        items, rules, fillers = published_rules(self.result)
        excluded_users, excluded_items = self._excluded(users, items)
        for some, banned, had in self._histories(users, items):
            rows = match_places(excluded_users, some)
            order = np.argsort(rows, kind="stable")[: np.count_nonzero(rows != ABSENT)]
            offsets = offsets_of(np.bincount(rows[order], minlength=len(some)))
            banned = beside([banned, Rows.of_ones(offsets, positions(excluded_items, items)[order])])
            lists = rules.filled(
                Rows.empty(len(some)), fillers, self.result.manifest.settings["top"], len(items), banned, had
            )
            capped = [] if rules.most_repurchases is None else [had]
            yield Listed(some, lists, beside([banned.with_values(0 * banned.values), *capped]))

    def _histories(self, users: pa.Array, items: pa.Array) -> Iterator[tuple[pa.Array, Rows, Rows]]:
        """Some of the users, what their own rows forbid, and what they have had."""
        ids, ranges = self._ranges()
        places, is_left = match_places(as_listed(self.result)(ids), items), np.ones(len(users), np.bool_)
        for theirs, *both in ranges:
            found = positions(theirs, users)
            rows = np.flatnonzero(found != ABSENT)
            is_left[found[rows]] = False
            banned, had = (
                Rows.of_ones(one.offsets, places[one.columns]) for one in (beside(p).take(rows) for p in both)
            )
            yield theirs.take(to_arrow(rows)), banned, had
        # With a fallback, someone who is only in the exclusions has a list too.
        left = users.filter(to_arrow(is_left))
        yield left, Rows.empty(len(left)), Rows.empty(len(left))

    def _ranges(self) -> tuple[pa.Array, Iterator[tuple[pa.Array, list[Rows], list[Rows]]]]:
        """The ids of the model's items; and for each range of users their ids, what they may not get, and have had."""
        if model := PublishedModel.of(self.result):
            asked = ((users, Queries(histories, model.traits)) for users, histories in model.histories())
            return model.item_ids, ((users, [one.banned, one.excluded], [one.had]) for users, one in asked)
        assert self.index
        keep_owned, blocks = self.result.manifest.settings["keep_owned"], map(Block.read, self.vectors)
        ranges = ((one.arrow("users"), never_again(one, keep_owned), owned(one)) for one in blocks)
        return Block.read(self.index).arrow("items"), ranges

    def _excluded(self, users: pa.Array, items: pa.Array) -> tuple[pa.Array, pa.Array]:
        """The exclusions of these users and items, as two columns."""
        found, listed = [(text_array([]), items[:0])], as_listed(self.result)
        for their_users, their_items in (pair for file in self.exclusions for pair in PairFile(file).pairs()):
            places = match_places(listed(their_items), items)
            kept = (places != ABSENT) & matches(their_users, users)
            found.append((their_users.filter(to_arrow(kept)), items.take(to_arrow(places[kept]))))
        return pa.concat_arrays([pair[0] for pair in found]), pa.concat_arrays([pair[1] for pair in found])
