"""Boosted trees as arrays: applying them needs no boosting library, and tells what each signal added.

A tree is applied without branches, to many rows at once. A row's features become bytes: how many of each feature's
thresholds it exceeds. Its place in a tree is a byte too: the leftmost leaf that it can still reach. So one
instruction takes 32 rows through a test.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from nearkin.arrays import Array, offsets_of
from nearkin.contract.block import Block
from nearkin.formats.matching import text_array
from nearkin.kernels.compile import inlined, kernel_writing
from nearkin.ranking.candidates import signal_of

LEAVES = 32
_MOST_THRESHOLDS = 255
_ROWS_AT_ONCE = 512
_BY_LEAF = ("features", "thresholds", "firsts", "skips", "values")


@dataclass(frozen=True)
class Trees:
    """Boosted trees, as arrays with a row a tree.

    A test comes after those above it. Tests that a tree lacks skip no leaves.
    """

    names: list[str]
    """Of the features that it tests. A matrix of features has a row for each of them."""
    signals: list[str]
    """Of the signals that those belong to."""
    features: Array
    """For each test: its feature's position in ``names``."""
    thresholds: Array
    firsts: Array
    """The leftmost leaf below each test."""
    skips: Array
    """How many leaves a row passes over if it is above the threshold."""
    steps: Array
    """For each leaf and signal: how far that signal's tests moved the value on the way down from the root."""
    values: Array

    @classmethod
    def of(cls, roots: Sequence[Mapping[str, Any]], features: Sequence[str]) -> Self:
        """Convert the trees that LightGBM dumps. ``features`` are the names of those that it was given."""
        shape, tested = (len(roots), LEAVES), sorted({feature for root in roots for feature in _tested(root)}) or [0]
        signals = list(dict.fromkeys(signal_of(features[feature]) for feature in tested))
        trees = cls(
            [features[feature] for feature in tested],
            signals,
            np.zeros(shape, np.uint32),
            np.zeros(shape, np.float32),
            np.zeros(shape, np.uint8),
            np.zeros(shape, np.uint8),
            np.zeros((*shape, len(signals))),
            np.zeros(shape),
        )

        def walk(tree: int, node: Mapping[str, Any], first: int, steps: Array) -> int:
            """Fill in a node and all below it, with leaves from ``first``. Returns one past its last leaf."""
            if "leaf_value" in node:
                trees.steps[tree, first], trees.values[tree, first] = steps, node["leaf_value"]
                return first + 1
            ends = [first]
            for child in (node["left_child"], node["right_child"]):
                moved = steps.copy()
                moved[signals.index(signal_of(features[node["split_feature"]]))] += _value(child) - _value(node)
                ends.append(walk(tree, child, ends[-1], moved))
            at, threshold = (tree, node["split_index"]), np.float32(node["threshold"])
            trees.features[at] = tested.index(node["split_feature"])
            trees.firsts[at], trees.skips[at] = first, ends[1] - first
            # Rounded down, so that every float32 falls on the same side of it.
            trees.thresholds[at] = (
                np.nextafter(threshold, -np.inf) if float(threshold) > node["threshold"] else threshold
            )
            return ends[2]

        for tree, root in enumerate(roots):
            walk(tree, root, 0, np.zeros(trees.steps.shape[2]))
        return trees

    def to_block(self) -> Block:
        arrays = {name: getattr(self, name).ravel() for name in (*_BY_LEAF, "steps")}
        return Block(names=text_array(self.names), signals=text_array(self.signals), **arrays)

    @classmethod
    def from_block(cls, block: Block) -> Self:
        shape = len(block["values"]) // LEAVES, LEAVES
        names, signals = block.arrow("names").to_pylist(), block.arrow("signals").to_pylist()
        arrays = {name: block[name].reshape(shape) for name in _BY_LEAF}
        return cls(names, signals, **arrays, steps=block["steps"].reshape(*shape, -1))

    def scores(self, features: Array) -> Array:
        """Each candidate's score, given a matrix of features. LambdaRank learns log odds, so it is odds, above 0."""
        scores: Array = np.exp(self._sums(features, self.values[:, :, None])[:, 0])
        return scores

    def contributions(self, features: Array) -> Array:
        """What each signal added to each candidate's score: (candidates, ``signals``).

        With the score of a typical candidate, a row adds up to that candidate's score.
        """
        steps = self._sums(features, self.steps)
        moved = steps.sum(axis=1, keepdims=True)
        typical = np.exp(self.values[:, 0].sum() - self.steps[:, 0].sum())
        parts: Array = steps * typical * np.divide(np.expm1(moved), moved, out=np.ones_like(moved), where=moved != 0)
        return parts

    def _sums(self, features: Array, by_leaf: Array) -> Array:
        """For each candidate, the sum over the trees of its leaf's row of ``by_leaf``: (trees, leaves, width)."""
        if len(features) != len(self.names):
            raise ValueError("the trees were learned from other features")
        arrays = features, *self._bins, self.features, self.firsts, self.skips, by_leaf
        return _sum_leaves(*map(np.ascontiguousarray, arrays))

    @cached_property
    def _bins(self) -> tuple[Array, Array, Array]:
        """Each feature's thresholds in order, with their offsets, and each test's position among its feature's."""
        by_feature, positions = [], np.zeros(self.features.shape, np.uint8)
        for feature in range(self.features.max() + 1):
            tests = (self.features == feature) & (self.skips > 0)
            edges, positions[tests] = np.unique(self.thresholds[tests], return_inverse=True)
            if len(edges) > _MOST_THRESHOLDS:
                raise ValueError("a feature has more thresholds than a byte can count")
            by_feature.append(edges)
        return np.concatenate(by_feature), offsets_of(np.array([len(edges) for edges in by_feature])), positions


def _tested(node: Mapping[str, Any]) -> list[int]:
    """The features that a dumped node, and all below it, test."""
    if "leaf_value" in node:
        return []
    return [node["split_feature"], *_tested(node["left_child"]), *_tested(node["right_child"])]


def _value(node: Mapping[str, Any]) -> float:
    return float(node["leaf_value"] if "leaf_value" in node else node["internal_value"])


@inlined
def _count_exceeded(values: Array, edges: Array, counts: Array, bins: Array) -> None:
    """Write into ``bins`` how many of the ``edges`` each value exceeds. ``counts`` is scratch space."""
    counts[:] = 0
    for edge in edges:
        for row in range(len(values)):
            counts[row] += np.int32(values[row] > edge)
    for row in range(_ROWS_AT_ONCE):
        bins[row] = counts[row]


@kernel_writing()
def _sum_leaves(
    rows: Array,
    edges: Array,
    edge_offsets: Array,
    tests: Array,
    features: Array,
    firsts: Array,
    skips: Array,
    by_leaf: Array,
) -> Array:
    """The kernel of ``Trees._sums``. ``rows`` has a row a feature."""
    width = by_leaf.shape[2]
    sums, counts = np.zeros((rows.shape[1], width)), np.empty(_ROWS_AT_ONCE, np.int32)
    bins, leaves = np.empty((len(edge_offsets) - 1, _ROWS_AT_ONCE), np.uint8), np.empty(_ROWS_AT_ONCE, np.uint8)
    for start in range(0, len(sums), _ROWS_AT_ONCE):
        stop = min(start + _ROWS_AT_ONCE, len(sums))
        some = sums[start:stop].reshape(-1)
        for feature in range(len(bins)):
            theirs = edges[edge_offsets[feature] : edge_offsets[feature + 1]]
            _count_exceeded(rows[feature, start:stop], theirs, counts, bins[feature])
        for tree in range(len(features)):
            leaves[:] = 0
            for test in range(LEAVES):
                tested, edge, first, skip = (
                    features[tree, test],
                    tests[tree, test],
                    firsts[tree, test],
                    skips[tree, test],
                )
                for row in range(_ROWS_AT_ONCE if skip else 0):
                    leaves[row] += skip if (leaves[row] == first) & (bins[tested, row] > edge) else np.uint8(0)
            if width == 1:
                for row in range(stop - start):
                    some[row] += by_leaf[tree, leaves[row], 0]
            else:
                for row in range(stop - start):
                    for column in range(width):
                        some[np.uint64(row * width + column)] += by_leaf[tree, leaves[row], column]
    return sums
