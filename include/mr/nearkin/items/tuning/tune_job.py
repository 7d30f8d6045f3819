"""The search of ``auto``, as one task. Its choice is a piece, which any run with the same sample shares."""

from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from nearkin.contract.budget import Budget
from nearkin.contract.context import Context, Facts
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.ingest.events.parsed import Parsed
from nearkin.items.settings import RecommendSettings
from nearkin.items.similarity import ease
from nearkin.items.tuning.holdout import LEAST_USERS
from nearkin.items.tuning.search import LARGE_ROWS, Tuner, ease_size, neighbour_counts
from nearkin.items.tuning.split_rows import held_files
from nearkin.items.tuning.validation import Trials, Validation
from nearkin.items.tuning.wanted import HELD, HeldPartition, held_partitions

_SAMPLE = "sample_"
_BYTES_PER_ROW = 160
# Two measures that are kept for reuse, and the steps from them to one model's columns.
_BYTES_PER_NEIGHBOUR = 64
_BYTES_PER_KEPT_NEIGHBOUR = 24


@dataclass(frozen=True)
class Tune(Job[None]):
    """Notes None if too few users have rows on both sides."""

    partitions: list[HeldPartition]
    item_count: int
    now: int | None
    given: dict[str, Any]
    neighbour_counts: list[int]
    is_large: bool
    budget: Budget
    only_digest: bool

    def splits(self) -> list[None]:
        return [None]

    def map(self, split: None, task: Task) -> Note:
        data = Validation.of(self.partitions, self.item_count, self.now, self.given["keep_owned"])
        if data is None or self.only_digest:
            return data and (data.digest(), len(data.scored))
        size, most = ease_size(data, self.given, is_large=self.is_large), self.neighbour_counts[-1]
        solving = ease.bytes_needed(size, most) + size * min(size, most) * _BYTES_PER_KEPT_NEIGHBOUR
        # The search changes nothing to fit memory: its choice would then depend on the machine.
        self.budget.require(
            len(data.vectors["items"]) * _BYTES_PER_ROW + max(solving, data.most_pairs(most) * _BYTES_PER_NEIGHBOUR),
            f"Tuning, with EASE over {size:,} items and up to {most:,} neighbours,",
            alone=True,
            remedy="Raise --memory, or lower --ease-items and --neighbours.",
        )
        with closing(Trials(data, most, task.threads, task.heartbeat)) as trials:
            tuner = Tuner(data, self.given, self.neighbour_counts, size, trials, task.advance)
            best = tuner.best()
        means = {model: float(values.mean()) for model, values in tuner.tried.items()}
        leaders = {model.similarity: model for model in sorted(means, key=means.__getitem__)}
        return {
            "model": dict(best),
            "ndcg": means[best],
            "best_by_measure": {name: means[model] for name, model in leaders.items()},
            "tried": {model.options: mean for model, mean in means.items()},
        }


def choose(context: Context[RecommendSettings], given: dict[str, Any]) -> Facts | None:
    sampled = context.work("sample_users").counters
    context.count("ROWS_SAMPLED", sampled["ROWS_SAMPLED"])
    if sampled["USERS_SAMPLED"] < LEAST_USERS:
        return None
    rows = context.work(f"{_SAMPLE}hold_out")
    vectors, index = context.work(f"{_SAMPLE}user_vectors"), context.work(f"{_SAMPLE}item_index")
    if not vectors.counters["USERS"]:
        return None
    partitions, _ = held_partitions(context, held_files(rows), _SAMPLE)
    size = sum(block.rows for block in Parsed.of(context.work("read_ratings")).blocks if not block.before_window)
    limits = neighbour_counts(given, context.work("item_index").facts["items"], size), size > LARGE_ROWS
    job = Tune(partitions, index.facts["items"], vectors.facts["now"], given, *limits, context.budget, only_digest=True)
    choice = None
    if seen := context.run(job, on_driver=True).mapped[0]:
        key = context.piece_key(seen, given, *limits)
        piece = context.find_piece(key) or context.commit_piece(
            key, context.run(replace(job, only_digest=False)).mapped[0]
        )
        choice = piece.facts | {"split": rows.facts["split"]}
        context.count("USERS_SCORED", seen[1])
        context.count("MODELS_TRIED", len(choice["tried"]))
    context.discard(HELD)
    return choice
