"""Writes a task's examples: the candidates of queries whose outcome is known, to learn from and to check on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np

from nearkin.arrays import Array
from nearkin.contract.task import Task
from nearkin.evaluation.metrics import hits_among, per_user
from nearkin.kernels.sparse import Rows
from nearkin.ranking.candidates import Examination, as_matrix
from nearkin.ranking.learning import TOP, Examples, is_checked

EXAMPLES = "examples-"


class ExampleWriter:
    def __init__(self, to_learn: BinaryIO, to_check: BinaryIO, name: str, task: Task) -> None:
        self._to_learn, self._to_check, self._task = to_learn, to_check, task
        self.note: dict[str, Any] = {"name": name, "features": []}
        """What ``learn_trees`` needs from the task."""

    def add(
        self,
        examination: Examination[Any],
        wanted: Rows,
        user_hashes: Array,
        plain_lists: Callable[[Array], Rows],
        steps: Array | None = None,
    ) -> None:
        """Adds a batch. ``plain_lists`` gives the lists of some of its queries without a ranker, ``TOP`` long.

        ``steps`` tell apart the queries of one user, who is either learned from or checked on.
        """
        candidates, accumulator = examination.candidates(), examination.accumulator
        found = examination.features(candidates)
        features, self.note["features"] = as_matrix(found, list(found), len(candidates.columns)), list(found)
        # LightGBM can't cut a feature at infinity.
        features.clip(-1e30, 1e30, out=features)
        hits = candidates.with_values(hits_among(candidates, wanted, accumulator))
        steps = np.zeros(hits.height) if steps is None else steps
        examples = Examples.to_learn_from(hits, features, user_hashes, steps)
        examples.to_block().write(self._to_learn)
        if len(checked := np.flatnonzero(is_checked(user_hashes))):
            plain = np.zeros(hits.height)
            plain[checked] = per_user(plain_lists(checked), wanted.take(checked), TOP, accumulator)["ndcg"]
            kept = hits.spread(is_checked(user_hashes))
            Examples.of(hits, features, wanted.lengths, plain, kept).to_block().write(self._to_check)
        self._task.count("USERS_EXAMINED", hits.height)
        self._task.count("USERS_LEARNED_FROM", len(examples.lengths))


@contextmanager
def example_writer(task: Task, fold: str = "") -> Iterator[ExampleWriter]:
    name = f"{fold}{task.number:06d}"
    with task.create(f"{EXAMPLES}learn-{name}") as to_learn, task.create(f"{EXAMPLES}check-{name}") as to_check:
        yield ExampleWriter(to_learn, to_check, name, task)
