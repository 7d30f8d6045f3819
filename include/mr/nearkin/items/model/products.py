"""Which items are variants of one product, under ``--product``.

Inside a run a product goes by the id of one of its variants, its *lead*. Lists name it by a variant that is on offer.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Array, to_arrow, to_numpy
from nearkin.contract.block import Block
from nearkin.formats.matching import as_text, match_places
from nearkin.kernels.numbering import ABSENT, positions

VARIANTS = "variants"
PRODUCT, SALES = "product", "sales"
"""Columns of the table ``items``: an item's lead, and its purchases in the window if its product has other variants."""


@dataclass(frozen=True)
class Variants:
    """Some numbered products with their variants. The first ``count`` are the leads, in the products' order."""

    ids: pa.Array
    products: Array
    """Each variant's product, by number."""
    sales: Array
    count: int

    @cached_property
    def _by_sales(self) -> Array:
        return np.argsort(-self.sales, kind="stable")

    def best(self, allowed: Array | None) -> Array:
        """Each product's best seller among its ``allowed`` variants, or among all if none is allowed."""
        order = self._by_sales
        order = order if allowed is None else order[np.argsort(~allowed[order], kind="stable")]
        return order[np.unique(self.products[order], return_index=True)[1]]


@dataclass(frozen=True)
class Products:
    """Variants' ids in order, each with its lead's id and its purchases. Any other item is a product of its own."""

    variants: pa.Array
    leads: pa.Array
    sales: Array

    @classmethod
    def of(cls, block: Block) -> Self | None:
        """From a block with its ``arrays``, such as the index. None without ``--product``."""
        return cls(block.arrow(VARIANTS), block.arrow(PRODUCT), block[SALES]) if VARIANTS in block else None

    @classmethod
    def of_table(cls, items: pa.Table) -> Self:
        """From a result's table ``items``."""
        variants, leads, sales = (items[name].combine_chunks() for name in ("item", PRODUCT, SALES))
        return cls(variants, leads, to_numpy(sales))

    @property
    def arrays(self) -> dict[str, pa.Array]:
        return {VARIANTS: self.variants, PRODUCT: self.leads, SALES: to_arrow(self.sales)}

    def leads_of(self, ids: pa.Array) -> pa.Array:
        """For ids of the variants' own type and spelling."""
        return _replaced(ids, self._places(ids), self.leads)

    def matching_leads(self, ids: pa.Array) -> pa.Array:
        """As text, for ids from another file."""
        return _replaced(as_text(ids), match_places(ids, self.variants), as_text(self.leads))

    def sales_of(self, ids: pa.Array) -> Array:
        return np.append(self.sales, 0)[np.minimum(self._places(ids), len(self.sales))]

    def among(self, items: pa.Array) -> Variants:
        """The variants of the products whose leads are these items."""
        products = positions(self.leads, items) if len(self.leads) else np.empty(0, np.uint32)
        is_other = (products != ABSENT) & to_numpy(pc.not_equal(self.variants, self.leads))
        ids = pa.concat_arrays([items, self.variants.filter(to_arrow(is_other))])
        return Variants(ids, np.append(np.arange(len(items)), products[is_other]), self.sales_of(ids), len(items))

    def _places(self, ids: pa.Array) -> Array:
        return positions(ids, self.variants) if len(ids) and len(self.variants) else np.full(len(ids), ABSENT)


def places_in(index: Block, ids: pa.Array) -> tuple[Array, pa.Array]:
    """For ids from another file: the positions of their products among the index's items, and those products' ids."""
    ids = products.matching_leads(ids) if (products := Products.of(index)) else ids
    return match_places(ids, index.arrow("items")), ids


def _replaced(ids: pa.Array, places: Array, others: pa.Array) -> pa.Array:
    return pc.coalesce(others.take(to_arrow(places, places != ABSENT)), ids)
