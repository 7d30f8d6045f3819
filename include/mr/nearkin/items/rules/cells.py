"""A catalogue's cells, each of which may hold several values."""

import re
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Array, offsets_of, sorted_distinct, to_arrow, to_numpy
from nearkin.formats.columns.lists import lists_values
from nearkin.formats.conditions import Condition
from nearkin.formats.filters import passes
from nearkin.formats.matching import text_array
from nearkin.formats.table import BadValueError
from nearkin.formats.times import Times
from nearkin.formats.values import folded, is_filled
from nearkin.kernels.numbering import number
from nearkin.kernels.sparse import Rows

_SAMPLE = 1000


class Cells(NamedTuple):
    values: pa.Array
    """Distinct and in order. None is empty."""
    rows: Rows
    """For each cell, the positions of its values."""

    @classmethod
    def of(cls, column: pa.Array) -> Self:
        """Values stand between bars, and are taken as they are written."""
        split = pc.split_pattern(column, "|")
        parts = pc.utf8_trim_whitespace(split.flatten())
        filled = is_filled(parts)
        return cls._of_pairs(
            len(column), to_numpy(pc.list_parent_indices(split))[filled], parts.filter(to_arrow(filled))
        )

    @classmethod
    def read(cls, name: str, column: pa.Array) -> Self:
        """As people write them: a list may have commas, and a value several spellings, of which the commonest stays."""
        cells = cls.of(with_bars(name, column))
        keys = to_numpy(folded(cells.values).dictionary_encode().indices)
        by_use = np.argsort(-np.bincount(cells.rows.columns, minlength=len(keys)), kind="stable")
        commonest = by_use[np.unique(keys[by_use], return_index=True)[1]]
        spelled = cells.values.take(to_arrow(commonest[keys][cells.rows.columns]))
        return cls._of_pairs(len(column), cells.rows.spread(np.arange(len(column))), spelled)

    @classmethod
    def _of_pairs(cls, count: int, cells: Array, parts: pa.Array) -> Self:
        values, numbers = number(parts)
        pairs = sorted_distinct(cells.astype(np.int64) << 32 | numbers)
        return cls(values, Rows.of_ones(offsets_of(np.bincount(pairs >> 32, minlength=count)), pairs.astype(np.uint32)))

    def as_text(self) -> pa.Array:
        """The column from which ``of`` makes these cells."""
        parts = self.values.take(to_arrow(self.rows.columns))
        lists = pa.ListArray.from_arrays(to_arrow(self.rows.offsets.astype(np.int32)), parts)
        return pc.binary_join(lists, text_array(["|"])[0])

    def holding(self, chosen: Array) -> Array:
        """Given a mark for each value: the cells with any that is marked."""
        return self.rows.where(chosen[self.rows.columns]).lengths > 0

    def passing(
        self, condition: Condition, timezone: str, times: Times | None = None, *, are_ids: bool = False
    ) -> Array:
        """One value of a cell is enough, but ``!=`` must hold for all. Bars in the condition separate alternatives."""
        wanted = condition.value.split("|") if condition.kind == "text" else [condition.value]
        function = "equal" if condition.is_equality else condition.function
        alternatives = (replace(condition, function=function, value=value.strip()) for value in wanted)
        try:
            passed = [passes(self.values, one, timezone, times, are_ids=are_ids) for one in alternatives]
        except BadValueError as bad:
            raise BadValueError(int(self.holding(np.arange(len(self.values)) == bad.row).argmax()), str(bad)) from None
        found = self.holding(np.logical_or.reduce(passed))
        return ~found & (self.rows.lengths > 0) if condition.function == "not_equal" else found


def with_bars(name: str, column: pa.Array, *, even_in_doubt: bool = False) -> pa.Array:
    """With bars for its commas or semicolons, if those separate values. Between two digits they never do."""
    for separator in ",;":
        if not len(marked := column.filter(pc.match_substring(column, separator))):
            continue
        sample = [cell for some in (column, marked) for cell in some[:: len(some) // _SAMPLE + 1].to_pylist()]
        is_markup = separator == ";" and any(re.search(r"&#?\w+;", cell) for cell in sample)
        if not is_markup and (even_in_doubt or lists_values(name, sample, separator)):
            column = pc.replace_substring_regex(column, rf"([^\\]){separator}(\D)", r"\1|\2")
            column = pc.replace_substring_regex(column, rf"([^\\\d]){separator}", r"\1|")
    return column
