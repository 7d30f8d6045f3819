"""What a list should have held: the pairs that were held out, beside their users' vectors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nearkin.contract.block import Block
from nearkin.contract.context import Context
from nearkin.items.model.vectors import never_again, partition_key, rated, vector_files
from nearkin.items.scoring.pairs import PairSource, read_pairs, route
from nearkin.items.settings import RecommendSettings
from nearkin.kernels.sparse import Accumulator, Rows
from nearkin.storage import Location

HELD = "held-"


@dataclass(frozen=True)
class HeldPartition:
    vectors: Location
    held: Location | None

    def pairs(self, vectors: Block) -> Rows:
        """Those of the users that the model knows something of."""
        pairs = read_pairs(self.held, len(vectors.arrow("users")))
        return pairs.where(pairs.spread(rated(vectors).lengths > 0))

    def wanted(self, vectors: Block, item_count: int, keep_owned: bool) -> Rows:
        """Less what can't be recommended because the user has it already."""
        pairs, accumulator = self.pairs(vectors), Accumulator(item_count + 1)
        for had in never_again(vectors, keep_owned):
            known = pairs._replace(columns=np.minimum(pairs.columns, item_count))
            pairs = pairs.where(accumulator.look_up(Rows.of_ones(*had[:2]), known) == 0)
        return pairs


def held_partitions(
    context: Context[RecommendSettings], sources: Sequence[PairSource], works: str = ""
) -> list[HeldPartition]:
    """One for each partition of the vectors."""
    routed = route(context, sources, HELD + works, works=works)
    files = vector_files(context.work(f"{works}user_vectors"))
    return [HeldPartition(file, routed.files.get(partition_key(file))) for file in files]
