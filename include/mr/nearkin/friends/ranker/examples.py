"""The job that turns folds into examples: a sample of users, their candidates' features, and which were hits."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.evaluation.metrics import per_user
from nearkin.friends.matrix import FRIENDS
from nearkin.friends.ranker.examining import Examination, Examiner
from nearkin.friends.ranker.folds import Fold
from nearkin.friends.scoring import Evidence, Scorer
from nearkin.friends.settings import Weights
from nearkin.kernels.chance import chance, mixed
from nearkin.kernels.sparse import Rows
from nearkin.ranking.learning import TOP, Examples, is_checked
from nearkin.storage import Location

EXAMPLES = "examples-"
_SEED = 2**63 + 2


@dataclass(frozen=True)
class MakeExamples(Job[tuple[int, int, int]]):
    """Notes the features' names."""

    whole: Evidence
    folds: list[tuple[Fold, Examination]]
    blend: Weights
    share: float
    """Of the users."""
    cuts: list[int]

    def splits(self) -> list[tuple[int, int, int]]:
        return [(number, *users) for number in range(len(self.folds)) for users in pairwise(self.cuts)]

    def side_inputs(self) -> list[Location]:
        return list(dict.fromkeys([*self.whole.matrix, *(file for _, one in self.folds for file in one.files)]))

    def names(self, use: str) -> list[str]:
        return [f"{EXAMPLES}{use}-{number:06d}" for number in range(len(self.splits()))]

    def map(self, split: tuple[int, int, int], task: Task) -> Note:
        (fold, examination), users, names = self.folds[split[0]], np.arange(*split[1:]), None
        whole, scorer = self.whole.open_matrix(task), Scorer(examination.network.evidence, task)
        examiner, accumulator = Examiner(examination, scorer, task), scorer.accumulator
        users = users[(chance(users, users, _SEED + fold.number) < self.share) & (whole.counts(FRIENDS, users) > 0)]
        with (
            task.create(self.names("learn")[task.number]) as to_learn,
            task.create(self.names("check")[task.number]) as to_check,
        ):
            for sampled in scorer.batches(users, TOP):
                labelled = np.flatnonzero(fold.labels(whole, sampled.users).lengths)
                for batch in examiner.parts(sampled.take(labelled), TOP) if len(labelled) else ():
                    candidates, features, names = examiner.examine(batch, TOP)
                    wanted, hashes = fold.labels(whole, batch.users), mixed(batch.users.astype(np.uint64))
                    hits = candidates.with_values(accumulator.look_up(Rows.of_ones(*wanted[:2]), candidates))
                    examples = Examples.to_learn_from(hits, features, hashes, np.zeros(len(hashes)))
                    examples.to_block().write(to_learn)
                    task.count("USERS_EXAMINED", len(hashes))
                    task.count("USERS_LEARNED_FROM", len(examples.lengths))
                    if len(checked := np.flatnonzero(is_checked(hashes))):
                        plain, lists = np.zeros(len(hashes)), scorer.best(batch.take(checked), self.blend, TOP)
                        plain[checked] = per_user(lists, wanted.take(checked), TOP, accumulator)["ndcg"]
                        kept = hits.spread(is_checked(hashes))
                        Examples.of(hits, features, wanted.lengths, plain, kept).to_block().write(to_check)
        return names
