"""The search of ``auto``, as one task. Its choice is a piece, which every day of a period shares."""

from bisect import bisect_right
from contextlib import closing
from dataclasses import dataclass
from math import inf
from typing import Any

from nearkin.contract.budget import Budget
from nearkin.contract.context import Context, Facts
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.ingest.events.parsed import Parsed
from nearkin.items.settings import RecommendSettings
from nearkin.items.similarity import ease
from nearkin.items.tuning.holdout import BY_USER, LEAST_USERS
from nearkin.items.tuning.race import Race
from nearkin.items.tuning.search import LARGE_ROWS, MOST_MODELS, USUAL_NEIGHBOURS, Tuner, ease_size, neighbour_counts
from nearkin.items.tuning.split_rows import held_files
from nearkin.items.tuning.validation import Trials, Validation
from nearkin.items.tuning.wanted import HELD, HeldPartition, held_partitions

USERS_FOR_RANKER = 700
"""With this many users to predict, a ranker will have the examples that it needs."""
_SAMPLE = "sample_"
_QUICK_MODELS = 20
_BYTES_PER_ROW = 160
# Two measures that are kept for reuse, and the steps from them to one model's columns.
_BYTES_PER_NEIGHBOUR = 64
_BYTES_PER_KEPT_NEIGHBOUR = 24


@dataclass(frozen=True)
class Tune(Job[None]):
    """Notes the choice, or None if too few users have rows on both sides."""

    partitions: list[HeldPartition]
    item_count: int
    now: int | None
    has_order: bool
    given: dict[str, Any]
    neighbour_counts: list[int]
    is_large: bool
    quick_from: float
    """From how many users with rows on both sides a ranker is expected, for which a quick search will do."""
    budget: Budget

    def splits(self) -> list[None]:
        return [None]

    def map(self, split: None, task: Task) -> Note:
        data = Validation.of(self.partitions, self.item_count, self.now, self.given["keep_owned"])
        if data is None:
            return None
        is_quick = data.eligible >= self.quick_from
        counts, size = self.neighbour_counts, ease_size(data, self.given, is_large=self.is_large)
        if is_quick and self.has_order:
            # The ranker's signals of order leave nothing for EASE or more neighbours to add.
            counts, size = [count for count in counts if count <= USUAL_NEIGHBOURS] or counts, 0
        wanted_bytes = _bytes_needed(data, counts[-1], size)
        counts, size, limits = self._fitted(data, counts, size)
        expected = _QUICK_MODELS if is_quick else MOST_MODELS
        with closing(Trials(data, counts[-1], task.threads, task.heartbeat)) as trials:
            race = Race(trials.ndcg, len(data.scored), lambda tried: task.advance(min(1, tried / expected)))
            tuner = Tuner(data, self.given, counts, size, race)
            best = tuner.quick() if is_quick else tuner.thorough()
            ndcg = race.mean(best)
        leaders = {model.similarity: model for model in sorted(race.means, key=race.means.__getitem__)}
        return {
            "model": dict(best),
            "ndcg": ndcg,
            "search": "quick" if is_quick else "thorough",
            "limited_to": limits,
            "best_by_measure": {name: race.means[model] for name, model in leaders.items()},
            "tried": {model.options: mean for model, mean in race.means.items()},
            "wanted_bytes": wanted_bytes,
            "users": len(data.scored),
        }

    def _fitted(self, data: Validation, counts: list[int], size: int) -> tuple[list[int], int, list[str]]:
        """Those of the counts of neighbours, and as many of EASE's items, as fit the memory; and what was cut."""
        remedy = "Raise --memory" + (", or lower --neighbours." if "neighbours" in self.given else ".")
        self.budget.require(_bytes_needed(data, counts[0], 0), "Tuning", alone=True, remedy=remedy)
        allowed = _allowed_bytes(self.budget)
        fitting = [count for count in counts if _bytes_needed(data, count, 0) <= allowed]
        items = bisect_right(range(1, size + 1), allowed, key=lambda items: _bytes_needed(data, fitting[-1], items))
        limits = [f"{fitting[-1]:,} neighbours"] * (fitting != counts) + [f"EASE over {items:,} items"] * (items < size)
        return fitting, items, limits


def _bytes_needed(data: Validation, neighbours: int, ease_items: int) -> int:
    """The most memory that a search holds."""
    kept = ease_items * min(ease_items, neighbours) * _BYTES_PER_KEPT_NEIGHBOUR
    solving = ease.bytes_needed(ease_items, neighbours) + kept
    return len(data.vectors["items"]) * _BYTES_PER_ROW + max(
        solving, data.most_pairs(neighbours) * _BYTES_PER_NEIGHBOUR
    )


def _allowed_bytes(budget: Budget) -> int:
    return budget.lone_task_bytes or budget.task_bytes


def choose(context: Context[RecommendSettings], given: dict[str, Any]) -> Facts | None:
    """The facts of the period's choice, which is made now if it hasn't been. None if there are too few users."""
    period, allowed = context.work("period_rows"), _allowed_bytes(context.budget)
    rows = sum(block.rows for block in Parsed.of(period).blocks if not block.before_window)
    counts = neighbour_counts(given, context.work("item_index").facts["items"], max(rows, 1))
    key = context.piece_key(period.facts["digest"], period.facts["events"], vars(context.settings), given, counts)
    # A choice that memory limited is shared only by runs with the same memory.
    limited_key = context.piece_key(key, allowed)
    piece = context.find_piece(key)
    if piece is None or piece.facts["wanted_bytes"] > allowed:
        piece = context.find_piece(limited_key)
    if piece is None:
        if (found := _search(context, given, counts, rows)) is None:
            return None
        piece = context.commit_piece(limited_key if found["limited_to"] else key, found)
    choice = dict(piece.facts)
    del choice["wanted_bytes"]
    context.count("ROWS_SAMPLED", choice.pop("rows"))
    context.count("USERS_SCORED", choice.pop("users"))
    context.count("MODELS_TRIED", len(choice["tried"]))
    return choice


def _search(context: Context[RecommendSettings], given: dict[str, Any], counts: list[int], rows: int) -> Facts | None:
    """Draws a sample of the period's ``rows``, and searches on it."""
    sampled = context.work("sample_users").counters
    if sampled["USERS_SAMPLED"] < LEAST_USERS:
        return None
    held = context.work(f"{_SAMPLE}hold_out")
    vectors, index = context.work(f"{_SAMPLE}user_vectors"), context.work(f"{_SAMPLE}item_index")
    if not vectors.counters["USERS"]:
        return None
    settings, split = context.settings, held.facts["split"]
    for_ranker = USERS_FOR_RANKER * sampled["ROWS_SAMPLED"] / rows
    job = Tune(
        partitions=held_partitions(context, held_files(held), _SAMPLE),
        item_count=index.facts["items"],
        now=vectors.facts["now"],
        has_order=split != BY_USER,
        given=given,
        neighbour_counts=counts,
        is_large=rows > LARGE_ROWS,
        quick_from=0 if settings.ranker == "trees" else for_ranker if settings.may_rank else inf,
        budget=context.budget,
    )
    (found,) = context.run(job).mapped
    context.discard(HELD)
    return {**found, "split": split, "rows": sampled["ROWS_SAMPLED"]} if found else None
