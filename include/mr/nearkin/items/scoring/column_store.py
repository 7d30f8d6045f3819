"""The files of all items' columns of neighbours, which are stored once and memory-mapped by every task that scores."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin.contract.block import Block
from nearkin.contract.work import Work
from nearkin.items.model.definition import Model
from nearkin.items.scoring.column_store_kernels import HEAD, REFERENCE, ColumnStore
from nearkin.items.scoring.lists import Scorer
from nearkin.kernels.sparse import Accumulator, Rows
from nearkin.ranking.popular import Popular
from nearkin.storage import Location

COLUMN_FILES = ("directory", "places", "similarities")


@dataclass(frozen=True)
class StoreFiles:
    """The files that hold a ``ColumnStore``."""

    directory: Location
    """A block of its arrays that have an entry an item."""
    places: Location
    similarities: Location
    dense: Location
    number_type: str
    """The name of the type in which similarities are stored."""

    @classmethod
    def of(cls, work: Work) -> Self:
        directory, places, similarities, dense = map(work.file, ("directory", "places", "similarities", "dense"))
        return cls(directory, places, similarities, dense, work.facts["number_type"])

    @property
    def all(self) -> list[Location]:
        return [self.directory, self.places, self.similarities, self.dense]

    def open(self, view: Callable[[Location], memoryview] = lambda file: file.view()) -> ColumnStore:
        """Map the store into memory. A task passes its ``side_input`` as ``view``."""
        store = open_store(lambda name: view(getattr(self, name)), self.number_type)
        return store._replace(dense=np.frombuffer(view(self.dense), self.number_type).reshape(-1, HEAD))


def open_store(view: Callable[[str], memoryview], number_type: str) -> ColumnStore:
    """Maps the ``COLUMN_FILES``, by their names. It lacks the dense rows, which only the book's own kernel reads."""
    directory = Block.from_bytes(view("directory"))
    return ColumnStore(
        references=directory["references"].view(REFERENCE),
        own=directory["own"],
        item_at=directory["item_at"],
        places=np.frombuffer(view("places"), np.uint32),
        similarities=np.frombuffer(view("similarities"), number_type),
        dense=np.empty((0, HEAD), number_type),
    )


def scorer_of(store: ColumnStore, model: Model, popular: Popular) -> Scorer:
    """The general scorer over the store's columns, for lists that ``best_items`` can't make."""
    offsets = np.append(store.references["start"].astype(np.int64), len(store.places))
    width = len(store.own)
    return Scorer(
        model,
        Rows(offsets, store.places, store.similarities),
        popular,
        Accumulator(width),
        store.item_at,
        store.references["place"],
    )
