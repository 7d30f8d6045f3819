"""Lists by the trees, where ``learn_ranker`` chose them."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

from nearkin.contract.block import Block
from nearkin.contract.job import Job
from nearkin.contract.task import Task
from nearkin.contract.work import Work
from nearkin.friends.ranker.examining import Examination, Examiner
from nearkin.friends.ranker.standing import STANDING, Network
from nearkin.friends.scoring import Batch, Evidence, Scorer
from nearkin.friends.times import Clock
from nearkin.kernels.sparse import Rows
from nearkin.ranking.learn_job import TREES
from nearkin.ranking.trees import Trees
from nearkin.storage import Location


@dataclass(frozen=True)
class Ranker:
    examination: Examination
    trees: Location

    @classmethod
    def of(cls, learned: Work, evidence: Evidence) -> Self | None:
        facts = learned.facts
        if not facts["used"]:
            return None
        network = Network(evidence, facts["clock"] and Clock(*facts["clock"]))
        examination = Examination(network, learned.file(STANDING + "whole"), facts["standing"], facts["candidates"])
        return cls(examination, learned.file(TREES))

    @property
    def files(self) -> list[Location]:
        """Besides those of the evidence."""
        return [self.examination.standing, self.trees]

    def open(self, scorer: Scorer, task: Task) -> Callable[[Batch, int], Rows]:
        """A function from users, and the length of a list, to their lists."""
        examiner = Examiner(self.examination, scorer, task)
        trees = Trees.from_block(Block.from_bytes(task.side_input(self.trees)))

        def best(batch: Batch, top: int) -> Rows:
            examined = (examiner.examine(part, top) for part in examiner.parts(batch, top))
            scored = (
                one.candidates.with_values(trees.scores(one.features[[one.names.index(name) for name in trees.names]]))
                for one in examined
            )
            return Rows.stack([scorer.accumulator.largest(scores, top) for scores in scored])

        return best


@dataclass(frozen=True)
class ScoringJob(Job[tuple[int, int]]):
    """Each mapper scores one range of users, by the trees if there are any."""

    evidence: Evidence
    ranker: Ranker | None
    top: int
    cuts: list[int]

    def splits(self) -> list[tuple[int, int]]:
        return list(pairwise(self.cuts))

    def side_inputs(self) -> list[Location]:
        return [*self.evidence.files, *(self.ranker.files if self.ranker else ())]
