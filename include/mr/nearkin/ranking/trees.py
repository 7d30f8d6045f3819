"""Boosted trees as arrays: applying them needs no boosting library, and tells what each signal added.

A tree is applied without branches, to many rows at once. A row's features become bytes: how many of each feature's
thresholds it exceeds. Its place in a tree is a byte too: the leftmost leaf that it can still reach. So one
instruction takes 32 or 64 rows through a test.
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
from nearkin.kernels.intrinsics import ROWS, descend
from nearkin.ranking.candidates import signal_of

LEAVES = 32
_MOST_THRESHOLDS = 255
_TOGETHER = 8
"""How many trees, or thresholds, one pass over the rows takes."""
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
        scores: Array = np.exp(self._sums(features, self._by_leaf[:1])[0])
        return scores

    def contributions(self, features: Array) -> Array:
        """What each signal added to each candidate's score: (candidates, ``signals``).

        With the score of a typical candidate, a row adds up to that candidate's score.
        """
        steps = self._sums(features, self._by_leaf[1:]).T
        moved = steps.sum(axis=1, keepdims=True)
        typical = np.exp(self.values[:, 0].sum() - self.steps[:, 0].sum())
        parts: Array = steps * typical * np.divide(np.expm1(moved), moved, out=np.ones_like(moved), where=moved != 0)
        return parts

    def _sums(self, features: Array, by_leaf: Array) -> Array:
        """For each of some ``_by_leaf``, and each candidate: the sum over the trees of its leaf's number."""
        if len(features) != len(self.names):
            raise ValueError("the trees were learned from other features")
        return _sum_leaves(np.ascontiguousarray(features), *self._tests, by_leaf)

    @cached_property
    def _by_leaf(self) -> Array:
        """The values, and then each signal's steps: (1 + signals, trees, leaves). Trees of zeros fill the last pass."""
        tables = np.concatenate([self.values[None], np.moveaxis(self.steps, 2, 0)])
        return np.ascontiguousarray(np.pad(tables, ((0, 0), (0, -len(self.values) % _TOGETHER), (0, 0))))

    @cached_property
    def _tests(self) -> tuple[Array, Array, Array, Array]:
        """Each feature's thresholds in order, and each tree's tests as ``descend`` reads them. Both have offsets."""
        by_feature, positions, is_test = [], np.zeros(self.features.shape, np.uint32), self.skips > 0
        for feature in range(self.features.max() + 1):
            tests = (self.features == feature) & is_test
            edges, positions[tests] = np.unique(self.thresholds[tests], return_inverse=True)
            if len(edges) > _MOST_THRESHOLDS:
                raise ValueError("a feature has more thresholds than a byte can count")
            by_feature.append(np.append(edges, np.full(-len(edges) % _TOGETHER, np.inf, np.float32)))
        fields = [one * np.uint32(0x01010101) for one in (positions, self.firsts, self.skips)]
        tests = np.stack([self.features * np.uint32(ROWS), *fields], axis=2)[is_test]
        counts = np.pad(is_test.sum(axis=1), (0, -len(is_test) % _TOGETHER))
        edge_counts = np.array([len(edges) for edges in by_feature])
        return np.concatenate(by_feature), offsets_of(edge_counts), tests.ravel(), offsets_of(counts)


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
    for row in range(ROWS):
        counts[row] = 0
    for first in range(0, len(edges), _TOGETHER):
        a, b, c, d = edges[first], edges[first + 1], edges[first + 2], edges[first + 3]
        e, f, g, h = edges[first + 4], edges[first + 5], edges[first + 6], edges[first + 7]
        for row in range(ROWS):
            x = values[row]
            counts[row] += (x > a) + (x > b) + (x > c) + (x > d) + (x > e) + (x > f) + (x > g) + (x > h)
    for row in range(ROWS):
        bins[row] = counts[row]


@kernel_writing()
def _sum_leaves(
    rows: Array, edges: Array, edge_offsets: Array, tests: Array, test_offsets: Array, by_leaf: Array
) -> Array:
    """The kernel of ``Trees._sums``. ``rows`` has a row a feature."""
    sums, flat = np.zeros((len(by_leaf), rows.shape[1])), by_leaf.reshape(-1)
    values, counts = np.zeros(ROWS, np.float32), np.empty(ROWS, np.int32)
    bins, leaves = np.empty((len(edge_offsets) - 1, ROWS), np.uint8), np.empty(_TOGETHER * ROWS, np.uint8)
    for start in range(0, rows.shape[1], ROWS):
        count = np.uint64(min(ROWS, rows.shape[1] - start))
        for feature in range(len(bins)):
            for row in range(count):
                values[row] = rows[feature, np.uint64(start) + row]
            _count_exceeded(values, edges[edge_offsets[feature] : edge_offsets[feature + 1]], counts, bins[feature])
        for first in range(0, len(test_offsets) - 1, _TOGETHER):
            for tree in range(_TOGETHER):
                descend(bins, tests, test_offsets[first + tree], test_offsets[first + tree + 1], leaves, tree * ROWS)
            for table in range(len(by_leaf)):
                numbers, totals = flat[(table * by_leaf.shape[1] + first) * LEAVES :], sums[table, start:]
                for row in range(count):
                    total = totals[row]
                    for tree in range(_TOGETHER):
                        total += numbers[np.uint64(tree * LEAVES) + np.uint64(leaves[np.uint64(tree * ROWS) + row])]
                    totals[row] = total
    return sums
