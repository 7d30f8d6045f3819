"""Examples of which candidates were wanted, and the trees that LambdaRank learns from them."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import fsum
from typing import Any, NamedTuple, Self

import numpy as np

from nearkin.arrays import Array, offsets_of
from nearkin.contract.block import Block
from nearkin.kernels.chance import mixed
from nearkin.kernels.sparse import Accumulator, Rows
from nearkin.ranking.candidates import signal_of
from nearkin.ranking.trees import Trees

TOP = 10
_CHECKED_SHARE = 0.2
_MISSES_KEPT = 0.3
_EXAMPLES_A_THREAD = 30_000
ROUNDS = 200
_LEARNING_RATE = 0.06
_LEAST_CHECKED = 3000
"""With fewer queries to check on, noise would decide when learning stops."""
_WATCHED_EVERY, _LEAST_ROUNDS, _LEAST_GAIN = 20, 80, 0.002
"""Watched learning stops once two such stretches of rounds have added less than this share to the nDCG."""
_BINNED_FROM = 30_000
_FEW_EXAMPLES = 60_000
_FOR_FEW = {"num_leaves": 12, "extra_trees": True, "learning_rate": 0.04}
"""Small trees with thresholds drawn at random. They fit less noise, and their lists change less from night to night."""
_FOR_DRIFT, _SHARE_FOR_DRIFT = {"extra_trees": True}, 0.6
"""Thresholds drawn at random can't single out an item by its figures, which will have moved on when they are used.
Such trees gain nothing from more than this share of the rounds."""
_RECIPE = {
    "objective": "lambdarank",
    "num_leaves": 31,
    "min_data_in_leaf": 200,
    "feature_fraction": 0.4,
    "lambda_l2": 20,
    "max_bin": 63,
    "bin_construct_sample_cnt": _BINNED_FROM,
    "lambdarank_truncation_level": 20,
    "use_missing": False,
    # With these, the trees don't depend on the number of threads.
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}


def is_checked(user_hashes: Array) -> Array:
    """Whether each user is kept from learning, so that the trees can be checked on that user."""
    checked: Array = mixed(user_hashes) < _CHECKED_SHARE * 2.0**64
    return checked


def _instructive(hits: Rows, keys: Array) -> Array:
    """Marks the candidates to learn from: of queries with a hit, all hits and some misses, drawn by their ``keys``."""
    kept: Array = ((hits.values > 0) | (mixed(keys) < _MISSES_KEPT * 2.0**64)) & hits.spread(hits.sums() > 0)
    return kept


@dataclass(frozen=True)
class Examples:
    """The candidates of some queries, with their features and which of them were wanted."""

    lengths: Array
    """For each query: how many candidates it has."""
    hits: Array
    """For each candidate: 1 if it was wanted."""
    features: Array
    """A row a feature."""
    wanted: Array
    """For each query: how many were wanted, candidates or not."""
    plain: Array
    """For each query: the nDCG of the plain score's list."""

    @classmethod
    def of(cls, candidates: Rows, features: Array, wanted: Array, plain: Array, kept: Array) -> Self:
        """The ``kept`` candidates. Their values say which are hits."""
        chosen = candidates.where(kept)
        some = chosen.lengths > 0
        return cls(
            chosen.lengths[some],
            chosen.values.astype(np.uint8),
            features.compress(kept, axis=1),
            wanted[some],
            plain[some],
        )

    @classmethod
    def to_learn_from(cls, candidates: Rows, features: Array, user_hashes: Array, steps: Array) -> Self:
        """All hits and a sample of misses, of users who aren't checked. ``steps`` tell one user's queries apart."""
        keys = user_hashes + (steps.astype(np.uint64) << np.uint64(32))
        kept = _instructive(candidates, candidates.spread(keys) + candidates.columns)
        nothing = np.zeros(candidates.height)
        return cls.of(candidates, features, nothing, nothing, kept & candidates.spread(~is_checked(user_hashes)))

    def thinned(self, first: int) -> "Examples":
        """Sample checked users' examples, to learn from them too. ``first`` is how many candidates came before."""
        rows = Rows(offsets_of(self.lengths), self.hits, self.hits)
        kept = _instructive(rows, np.arange(first, first + len(self.hits), dtype=np.uint64))
        return Examples.of(rows, self.features, self.wanted, self.plain, kept)

    def to_block(self) -> Block:
        return Block(**{name: values.ravel() for name, values in vars(self).items()})

    @classmethod
    def from_block(cls, block: Block, width: int) -> Self:
        """Its arrays stay where they are, which may be a mapped file."""
        lengths, hits, features, wanted, plain = (block[name] for name in cls.__dataclass_fields__)
        return cls(lengths, hits, features.reshape(width, len(hits)), wanted, plain)

    def scores(self, trees: Trees, names: Sequence[str]) -> Array:
        """Of each candidate. ``names`` are those of the features."""
        return trees.scores(self.features[[names.index(name) for name in trees.names]])

    def ndcg(self, scores: Array) -> Array:
        """Each query's nDCG@10 when these scores order its candidates."""
        rows = Rows(offsets_of(self.lengths), np.arange(len(scores)), scores)
        best = Accumulator(len(scores)).largest(rows, TOP, 0)
        discounts = 1 / np.log2(np.arange(2, TOP + 2))
        gains = best.with_values(self.hits[best.columns] * discounts[best.ranks - 1]).sums()
        ndcg: Array = gains / np.cumsum(discounts)[np.minimum(self.wanted, TOP).astype(np.int64) - 1]
        return ndcg


class _Watch:
    """Follows how the trees do on examples that they don't learn from, as more are added."""

    def __init__(self, checks: Sequence[Examples], names: Sequence[str]) -> None:
        self._checks, self._names = checks, names
        self._scores = [np.ones(len(part.hits)) for part in checks]
        self._totals: list[float] = []

    def still_gains(self, added: Trees) -> bool:
        for part, scores in zip(self._checks, self._scores, strict=True):
            scores *= part.scores(added, self._names)
        # An exact sum, so that it doesn't matter how the examples were cut into parts.
        self._totals.append(fsum(np.concatenate(list(map(Examples.ndcg, self._checks, self._scores)))))
        if len(self._totals) * _WATCHED_EVERY < _LEAST_ROUNDS:
            return True
        return self._totals[-1] > (1 + _LEAST_GAIN) * self._totals[-3]


class Learned(NamedTuple):
    """What learning yields: the trees, and how much each signal mattered to them."""

    trees: Trees
    gains: dict[str, float]
    """Each signal's share of all that the trees' tests gained, the largest first."""


def bytes_needed(count: int, width: int) -> int:
    """To learn from that many candidates: a byte a feature, their gradients, and a sample to cut features by."""
    return count * (width + 40) + min(count, _BINNED_FROM) * width * 12


def learn(
    examples: Sequence[Examples],
    names: Sequence[str],
    threads: int,
    advance: Callable[[float], None],
    rounds: int | None = None,
    checks: Sequence[Examples] = (),
    *,
    drifts: bool = False,
) -> Learned:
    """Learns trees from examples whose features have these names. Fewer ``rounds`` take longer steps.

    Given enough ``checks``, it stops when those no longer gain. What ``drifts`` is learned for a later period.
    """
    # OpenMP's threads would spin while they wait for each other, which on a busy machine takes several times as long.
    os.environ.setdefault("GOMP_SPINCOUNT", "2000")
    import lightgbm

    parts = [part for part in examples if len(part.hits)]
    hits, lengths = np.concatenate([part.hits for part in parts]), np.concatenate([part.lengths for part in parts])
    threads = min(threads, len(hits) // _EXAMPLES_A_THREAD + 1)

    is_few = len(hits) < _FEW_EXAMPLES
    checks = checks if sum(len(part.lengths) for part in checks) >= _LEAST_CHECKED else ()
    # With few queries, chance counts for more, and twice as many short steps even it out.
    rounds = rounds or round(ROUNDS * (1 if is_few else _SHARE_FOR_DRIFT if drifts else 1 if checks else 2))
    recipe = _RECIPE | {"num_threads": threads, "learning_rate": _LEARNING_RATE * ROUNDS / rounds}
    recipe |= _FOR_FEW if is_few else _FOR_DRIFT if drifts else {}
    data = lightgbm.Dataset([part.features.T for part in parts], hits, group=lengths, params=recipe)
    booster, watch = lightgbm.Booster(recipe, data), _Watch(checks, names)
    roots: list[dict[str, Any]] = []
    for done in range(0, rounds, _WATCHED_EVERY):
        for number in range(done, min(done + _WATCHED_EVERY, rounds)):
            advance(number / rounds)
            booster.update()
        added = [tree["tree_structure"] for tree in booster.dump_model(start_iteration=len(roots))["tree_info"]]
        roots += added
        if not added or (checks and not watch.still_gains(Trees.of(added, names))):
            break
    trees = Trees.of(roots, names)
    gains, by_signal = booster.feature_importance("gain"), dict.fromkeys(map(signal_of, names), 0.0)
    for name, gain in zip(names, gains / (gains.sum() or 1), strict=True):
        by_signal[signal_of(name)] += float(gain)
    return Learned(trees, dict(sorted(by_signal.items(), key=lambda pair: -pair[1])))
