"""The question ``next``: a list for each held-out step, from its user's history up to that step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nearkin.arrays import Array, chunk_ranges
from nearkin.contract.block import Block
from nearkin.contract.task import Task
from nearkin.items.measuring.later_rows import Later
from nearkin.items.measuring.scorecard import Scorecard
from nearkin.items.model.definition import Model
from nearkin.items.model.histories import Histories
from nearkin.items.model.queries import Queries, Traits
from nearkin.items.ranker.fitted import Fitted, ModelFiles
from nearkin.items.ranker.outcomes import Outcomes
from nearkin.items.rules.rule_files import RuleFiles
from nearkin.items.rules.rules import Rules
from nearkin.items.scoring.column_store import StoreFiles, scorer_of
from nearkin.items.signals.tuned import model_weights
from nearkin.kernels.numbering import ABSENT
from nearkin.kernels.sparse import Rows
from nearkin.ranking.popular import Popular
from nearkin.storage import Location

MOST_STEPS = 1000
"""Of one user. Each costs as much as the history before it, so a robot's would take hours."""
_ENTRIES_AT_ONCE = 1 << 17


@dataclass(frozen=True)
class Steps:
    traits: Traits
    histories: dict[int, Location]
    """By partition: those that the model learned from."""
    model: Model
    store: StoreFiles
    popularity: Location
    ranker: ModelFiles | None
    fallback: bool
    rules: dict[str, RuleFiles]
    """By method."""

    @property
    def side_inputs(self) -> Sequence[Location]:
        scoring = self.ranker.files.values() if self.ranker else self.store.all
        return [*scoring, *(file for rules in self.rules.values() for file in rules.all)]

    @property
    def packages(self) -> Sequence[str]:
        return self.ranker.packages if self.ranker else ()

    def before_any_row(self, later: Later) -> Array:
        """Marks the rows that came while nothing was known of their user."""
        marks: Array = later.is_new[later.owners] & (later.steps == 0)
        return marks

    def ask(self, later: Later, partition: int, items: pa.Array, card: Scorecard, task: Task) -> None:
        outcomes, traits = self._outcomes(later, partition, task), self.traits
        if not len(outcomes.users):
            return
        fitted = self.ranker.open(task) if self.ranker else None
        listers = {
            method: self._lister(fitted, rules.open(items, task), min(card.top, len(items)), task)
            for method, rules in self.rules.items()
        }
        for first, last in chunk_ranges((outcomes.lengths + card.top) / _ENTRIES_AT_ONCE):
            task.heartbeat()
            asked = outcomes.take(np.arange(first, last))
            some = asked.answerable(traits, card.accumulator)
            task.count("PAIRS_OWNED", len(asked.wanted.columns) - len(some.wanted.columns))
            if not len(some.users):
                continue
            histories = some.histories.take(some.users, some.lengths)
            queries = Queries(histories.where(histories.items < len(items)), traits)
            methods = {method: lister(queries) for method, lister in listers.items()}
            methods |= card.popular_lists(queries.count, [queries.banned])
            if traits.offers_own:
                methods["latest items"] = card.own_lists(queries.times, banned=queries.banned)
            if traits.keep_owned and traits.adds_repeats:
                methods["buy again"] = card.own_lists(queries.ratings, [queries.times.values], queries.banned)
            card.add(some.users, methods, some.wanted, queries.had if traits.keep_owned else None)

    def _outcomes(self, later: Later, partition: int, task: Task) -> Outcomes:
        kept = Histories.empty(len(later.users))
        if partition in self.histories:
            block = Block.read(self.histories[partition])
            kept = Histories.of(block).for_users(block.arrow("users"), later.users)
        is_measured = (later.is_new | (later.places != ABSENT))[later.owners]
        is_asked = is_measured & (later.steps < MOST_STEPS)
        task.count("ROWS_TOO_LATE", (is_measured & ~is_asked & later.is_wanted).sum())
        values = None if later.values is None else later.values[is_asked]
        return Outcomes.of(kept, later.rows.where(is_asked), self.traits, values=values)

    def _lister(self, fitted: Fitted | None, rules: Rules, top: int, task: Task) -> Callable[[Queries], Rows]:
        """A history of which the model knows no item gets what a stranger gets."""
        popular = Popular.of(Block.from_bytes(task.side_input(self.popularity))["recent"], rules.allowed)
        scorer = fitted.scorer if fitted else scorer_of(self.store.open(task.side_input), self.model, popular)
        fillers = rules.fillers(popular)

        def lists(queries: Queries) -> Rows:
            had = [] if rules.most_repurchases is None else [queries.had]
            if fitted is None:
                best = scorer.lists(
                    model_weights(queries, self.model), [queries.banned], top, task.heartbeat, rules, had
                )
            else:
                parts = []
                for rows in fitted.chunks(queries.histories.lengths, top):
                    task.heartbeat()
                    parts.append(fitted.rank(queries.histories.take(rows), rules, top).lists)
                best = Rows.stack(parts)
            filled = rules.filled(best, fillers, top, scorer.accumulator.width, queries.banned, *had)
            lengths = np.where((queries.items.lengths == 0) | self.fallback, top, best.lengths)
            return filled.where(filled.ranks <= filled.spread(lengths))

        return lists
