"""A catalogue's cells, each of which may hold several values between bars."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Array, offsets_of, sorted_distinct, to_arrow, to_numpy
from nearkin.formats.conditions import Condition
from nearkin.formats.filters import passes
from nearkin.formats.table import BadValueError
from nearkin.kernels.numbering import number
from nearkin.kernels.sparse import Rows


class Cells(NamedTuple):
    values: pa.Array
    """Distinct and in order. None is empty."""
    rows: Rows
    """For each cell, the positions of its values."""

    @classmethod
    def of(cls, column: pa.Array) -> Self:
        split = pc.split_pattern(column, "|")
        parts = pc.utf8_trim_whitespace(split.flatten())
        filled = to_numpy(pc.binary_length(parts)) > 0
        values, numbers = number(parts.filter(to_arrow(filled)))
        pairs = sorted_distinct(to_numpy(pc.list_parent_indices(split))[filled].astype(np.int64) << 32 | numbers)
        offsets = offsets_of(np.bincount(pairs >> 32, minlength=len(column)))
        return cls(values, Rows.of_ones(offsets, pairs.astype(np.uint32)))

    def holding(self, chosen: Array) -> Array:
        """Given a mark for each value: the cells with any that is marked."""
        return self.rows.where(chosen[self.rows.columns]).lengths > 0

    def passing(self, condition: Condition, timezone: str) -> Array:
        """One value of a cell is enough, but ``!=`` must hold for all. Bars in the condition separate alternatives."""
        wanted = condition.value.split("|") if condition.kind == "text" else [condition.value]
        function = "equal" if condition.is_equality else condition.function
        alternatives = (replace(condition, function=function, value=value.strip()) for value in wanted)
        try:
            found = self.holding(np.logical_or.reduce([passes(self.values, one, timezone) for one in alternatives]))
        except BadValueError as bad:
            raise BadValueError(int(self.holding(np.arange(len(self.values)) == bad.row).argmax()), str(bad)) from None
        return ~found & (self.rows.lengths > 0) if condition.function == "not_equal" else found
