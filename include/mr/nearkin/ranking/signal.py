"""The interface of a signal: one kind of evidence about the candidates of a query. Items and friends share it."""

from typing import ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from nearkin.arrays import Array
from nearkin.kernels.numbering import ABSENT
from nearkin.kernels.sparse import Rows

Batch = TypeVar("Batch")
"""A batch of queries. Every ``Rows`` here has a row for each of them."""


class Scores(NamedTuple):
    """What one source thinks of whatever it reaches. The ranker sees each score, and its share of the best."""

    rows: Rows
    nominees: int = 0
    """How many of each query's best become candidates."""
    is_feature: bool = True
    """If not, it only nominates, and the ranker sees nothing of it."""
    is_bonus: bool = False
    """Whether its scores are odds that are added to the trees', for what no example could teach them."""


class Reasons(NamedTuple):
    """For each listed entry: the position of a phrase, and the item or person that the phrase names, or ``ABSENT``."""

    phrases: Array
    named: Array

    @classmethod
    def plain(cls, phrases: Array) -> "Reasons":
        """Phrases that name nothing."""
        return cls(phrases, np.full(len(phrases), ABSENT))

    @classmethod
    def naming(cls, named: Array) -> "Reasons":
        """Phrase 1 where there is something to name, and phrase 0 elsewhere."""
        return cls(named != ABSENT, named)


class Signal(Generic[Batch]):
    """Gives the ranker features of candidates, and may nominate some.

    What it says of one query must not depend on the other queries of the batch, nor on chance.
    """

    name: ClassVar[str]
    phrases: ClassVar[tuple[str, ...]]
    """Why it raised a score. ``{}`` stands for what is named. The first must hold for any entry and a lowered score."""

    def scores(self, queries: Batch) -> dict[str, Scores]:
        """Its sources of candidates, by name."""
        return {}

    def features(self, queries: Batch, candidates: Rows) -> dict[str, Array]:
        """By name: a finite number for each entry of ``candidates``."""
        return {}

    def reasons(self, queries: Batch, listed: Rows) -> Reasons:
        """Which of its ``phrases`` suits each entry of the lists."""
        return Reasons.plain(np.zeros(len(listed.columns), np.int32))
