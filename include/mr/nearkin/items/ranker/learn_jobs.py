"""The jobs of ``learn_ranker``: examples from each fold of held-out rows, then the trees."""

from dataclasses import dataclass

import numpy as np

from nearkin.contract.block import Block
from nearkin.contract.context import Context
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.evaluation.metrics import hits_among, per_user
from nearkin.items.model.definition import Model
from nearkin.items.model.item_statistics import POPULARITY
from nearkin.items.model.vectors import never_again
from nearkin.items.ranker.examining import SignalFiles
from nearkin.items.ranker.pasts import Past
from nearkin.items.scoring.column_store import StoreFiles, scorer_of
from nearkin.items.settings import RecommendSettings
from nearkin.items.tuning.split_rows import held_files
from nearkin.items.tuning.wanted import HeldPartition, held_partitions
from nearkin.kernels.chance import hash_ids
from nearkin.ranking.learning import TOP, Examples, is_checked
from nearkin.ranking.popular import Popular
from nearkin.storage import Location

EXAMPLES = "examples-"
_SEED = 2**42


@dataclass(frozen=True)
class MakeExamples(Job[tuple[HeldPartition, Past]]):
    """Notes how many users it examined and how many teach something, and each feature's signal."""

    partitions: list[tuple[HeldPartition, Past]]
    fold: str
    store: StoreFiles
    popularity: Location
    signals: SignalFiles
    model: Model
    share: float
    """Of the users."""

    def splits(self) -> list[tuple[HeldPartition, Past]]:
        return self.partitions

    def side_inputs(self) -> list[Location]:
        return [self.popularity, *self.store.all, *self.signals.all]

    def map(self, split: tuple[HeldPartition, Past], task: Task) -> Note:
        popular = Popular.of(Block.from_bytes(task.side_input(self.popularity))["recent"])
        scorer, count = scorer_of(self.store.open(task.side_input), self.model, popular), self.signals.about.item_count
        examiner, vectors, everyone = (
            self.signals.open(scorer, task),
            Block.read(split[1].vectors),
            split[1].read(self.model),
        )
        all_wanted, hashes = (
            split[0].wanted(vectors, count, self.model.keep_owned),
            hash_ids(vectors.arrow("users"), _SEED),
        )
        chosen, signal_of, taught = np.flatnonzero((all_wanted.lengths > 0) & (hashes <= self.share * 2.0**64)), None, 0
        with (
            task.create(f"{EXAMPLES}learn-{self.fold}{task.number:06d}") as to_learn,
            task.create(f"{EXAMPLES}check-{self.fold}{task.number:06d}") as to_check,
        ):
            for rows in examiner.chunks(everyone, chosen):
                task.heartbeat()
                users, wanted = everyone.take(rows), all_wanted.take(rows)
                owned = [one.take(rows) for one in never_again(vectors, self.model.keep_owned)]
                candidates, features, signal_of = examiner.examine(users, owned)
                hits = candidates.with_values(hits_among(candidates, wanted, scorer.accumulator))
                examples = Examples.to_learn_from(hits, features, hashes[rows])
                examples.to_block().write(to_learn)
                taught += len(examples.lengths)
                checked, plain = np.flatnonzero(is_checked(hashes[rows])), np.zeros(len(rows))
                lists = scorer.lists(
                    users.weights.take(checked), [one.take(checked) for one in owned], TOP, task.heartbeat
                )
                plain[checked] = per_user(lists, wanted.take(checked), TOP, scorer.accumulator)["ndcg"]
                kept = hits.spread(is_checked(hashes[rows]))
                Examples.of(hits, features, wanted.lengths, plain, kept).to_block().write(to_check)
        task.count("USERS_EXAMINED", len(chosen))
        task.count("ITEMS_WANTED", all_wanted.lengths[chosen].sum())
        task.count("USERS_LEARNED_FROM", taught)
        return signal_of


def make_examples(
    context: Context[RecommendSettings], fold: str, most_users: int, most_wanted: int
) -> tuple[list[str], list[int] | None]:
    """The endings of the files' names, and each feature's signal."""
    rows, signals = context.work(f"{fold}hold_out"), context.work(f"{fold}signals")
    held, _ = held_partitions(context, held_files(rows), fold)
    partitions = [(one, Past.of(one.vectors, signals)) for one in held if one.held]
    users, wanted = 0, 0
    for offsets in (Block.read(one.held)["offsets"] for one in held if one.held):
        users, wanted = users + int(np.count_nonzero(np.diff(offsets))), wanted + int(offsets[-1])
    job = MakeExamples(
        partitions,
        fold,
        StoreFiles.of(context.work(f"{fold}wrap_columns")),
        context.work(f"{fold}cooccurrence").file(POPULARITY),
        SignalFiles.of(signals),
        Model.decided_by(context.work("tune")),
        min(most_users / max(1, users), most_wanted / max(1, wanted)),
    )
    notes = context.run(job).mapped
    return [f"{fold}{number:06d}" for number in range(len(notes))], next(filter(None, notes), None)
