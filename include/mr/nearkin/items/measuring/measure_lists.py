"""Measures a model against held-out rows, beside baselines that need no model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from nearkin.arrays import Array, to_arrow
from nearkin.contract.block import Block
from nearkin.contract.context import Context
from nearkin.contract.job import Note
from nearkin.contract.task import Task
from nearkin.contract.work import Work
from nearkin.errors import InputError
from nearkin.evaluation.metrics import Evaluation, Tallies, with_goal_and_value
from nearkin.ingest.events.parsed import Parsed, is_timed
from nearkin.items.measuring.days import Days
from nearkin.items.measuring.later_rows import ByLaterUser, Later, RowSource, reducers_for
from nearkin.items.measuring.scorecard import COUNTS, MODEL, NEW_ITEMS, NEW_USERS, OVERALL, RULED, CountUsers, Scorecard
from nearkin.items.measuring.steps import MOST_STEPS, Steps
from nearkin.items.model.definition import Model
from nearkin.items.model.history_job import HISTORIES, make_histories
from nearkin.items.model.item_statistics import POPULARITY
from nearkin.items.model.queries import Traits
from nearkin.items.model.vectors import ABSENT_USERS, INDEX, partition_key, vector_files
from nearkin.items.newcomers.profiles import Profiles
from nearkin.items.ranker.fitted import ModelFiles
from nearkin.items.rules.rule_files import RuleFiles
from nearkin.items.scoring.column_store import StoreFiles
from nearkin.items.settings import RecommendSettings
from nearkin.items.tuning.holdout import BY_USER, NEXT
from nearkin.items.tuning.split_rows import held_files
from nearkin.items.tuning.time_cuts import find_cuts
from nearkin.kernels.numbering import ABSENT
from nearkin.kernels.sparse import Accumulator, Rows, beside
from nearkin.ranking.popular import Popular
from nearkin.storage import Location
from nearkin.units import counted

_LISTED = "listed-"


@dataclass(frozen=True)
class Trial:
    """The rows that a model learned from, and those that it is to predict."""

    rows: Work
    held: Sequence[RowSource]
    split: str
    """What was held out, in words."""
    in_order: bool
    """Whether each user's held-out rows have times, and follow their others."""
    are_later: bool
    """Whether they follow everyone's other rows, so that a user or item without any is a new one."""
    are_foreign: bool = False
    """Whether they come from other files than the input."""


@dataclass(frozen=True)
class MeasureLists(ByLaterUser):
    """A reducer notes its tallies, and saves for each method a bitmap of the items that it listed."""

    question: Days | Steps
    counts: Location
    popularity: Location
    top: int
    profiles: Location | None
    """The folder, if new users get lists by their profiles."""

    @property
    def packages(self) -> Sequence[str]:
        return self.question.packages

    def side_inputs(self) -> list[Location]:
        return list(dict.fromkeys([self.index, self.counts, self.popularity, *self.question.side_inputs]))

    def measure(self, later: Later, partition: int, key: int, task: Task) -> Note:
        index, counts, popularity = (
            Block.from_bytes(task.side_input(file)) for file in (self.index, self.counts, self.popularity)
        )
        card = Scorecard(counts, len(later.users), later.width, self.top, valued=later.values is not None)
        self.question.ask(later, partition, index.arrow("items"), card, task)
        first_wanted, popular = later.wanted(self.question.before_any_row(later)), Popular.of(popularity["recent"])
        card.add_strangers(first_wanted, partial(self._for_strangers, later.users, popular, card.accumulator))
        is_left_out = ~later.is_new & (later.places == ABSENT)
        task.count("USERS_LEFT_OUT", (later.wanted(is_left_out[later.owners]).lengths > 0).sum())
        tallies = card.tallies
        if tallies[OVERALL].users:
            task.save(f"{_LISTED}{key:06d}", card.listed)
        return tallies

    def _for_strangers(self, users: pa.Array, popular: Popular, accumulator: Accumulator, rows: Array) -> Rows:
        """The lists of some of the ``users`` while they have no history."""
        if (folder := self.profiles) is None:
            return popular.leading(np.full(len(rows), self.top))
        profiles = Profiles.open(lambda name: (folder / name).view())
        values = profiles.values_of(users.take(to_arrow(rows)))
        own = profiles.tastes.lists(values, lambda scores: accumulator.largest(scores, self.top))
        return beside([own, popular.leading(np.where(values.lengths > 0, 0, self.top))])


def measure_held_out(
    context: Context[RecommendSettings],
    works: str = "",
    rules: RuleFiles | None = None,
    profiles: Location | None = None,
) -> Evaluation:
    """``measure_lists`` for the rows that the stage ``hold_out`` took away."""
    rows = context.work(f"{works}hold_out")
    split = rows.facts["split"]
    trial = Trial(rows, held_files(rows), split, in_order=split != BY_USER, are_later=split not in (BY_USER, NEXT))
    return measure_lists(context, trial, works, rules, profiles)


def measure_lists(
    context: Context[RecommendSettings],
    trial: Trial,
    works: str = "",
    rules: RuleFiles | None = None,
    profiles: Location | None = None,
) -> Evaluation:
    """``works`` is the prefix of the twins that made the model. With ``rules``, it is measured under them too."""
    settings, index, vectors = (
        context.settings,
        context.work(f"{works}item_index"),
        context.work(f"{works}user_vectors"),
    )
    events, asks_steps = Parsed.of(trial.rows).events, _asks_steps(context, trial)
    (catalogue,) = context.run(CountUsers(vector_files(vectors), index.facts["items"], vectors.facts["now"])).mapped
    job = MeasureLists(
        sources=trial.held,
        are_foreign=trial.are_foreign,
        index=index.file(INDEX),
        reducers=reducers_for(context, trial.held, index.file(INDEX)),
        vectors=_by_partition(vector_files(vectors)),
        absent=_by_partition(vectors.files(ABSENT_USERS)),
        dropped_users=context.files("drop_users") if trial.are_foreign else (),
        events=events,
        budget=context.budget,
        question=(_steps if asks_steps else _days)(context, trial, works, rules),
        counts=context.file(COUNTS),
        popularity=context.work(f"{works}cooccurrence").file(POPULARITY),
        top=settings.top,
        profiles=profiles,
    )
    notes = context.run(job).reduced
    tallies, new_items, new_users = (
        Tallies(note[part] for note in notes.values()) for part in (OVERALL, NEW_ITEMS, NEW_USERS)
    )
    if not tallies.users:
        who = "a history before a step" if asks_steps else "both rows to learn from and some"
        cause = f"No user has {who} among {trial.split}, so nothing can be measured."
        raise InputError(" ".join([cause, *_left_out(context, new_users.users)]))

    listed = {method: np.zeros((index.facts["items"] + 7) // 8, np.uint8) for method in tallies}
    for key in (key for key, note in notes.items() if note[OVERALL]):
        bitmaps = Block.read(context.file(f"{_LISTED}{key:06d}"))
        listed = {method: bits | bitmaps[method] for method, bits in listed.items()}
    methods = {name: tallies.metrics(name, int(np.bitwise_count(listed[name]).sum()) / catalogue) for name in tallies}
    # The model is compared only with the baselines.
    tallies.pop(RULED, None)
    context.discard("")
    context.count("USERS_MEASURED", tallies.users)
    is_ranked = context.work(f"{works}learn_ranker").facts["used"]
    report = Evaluation(
        split=trial.split,
        question="next" if asks_steps else "days",
        top=settings.top,
        users=tallies.users,
        model=Model.decided_by(context.work("tune")).options + " --ranker trees" * is_ranked,
        methods=methods,
        comparison=tallies.comparison(),
        left_out=_left_out(context, 0 if trial.are_later else new_users.users),
    )
    if asks_steps:
        report["steps"] = round(tallies.total("lists"))
    if trial.are_later and new_items.users:
        report["new_items"] = new_items.apart()
    if trial.are_later and new_users.users:
        report["new_users"] = new_users.apart()
    return with_goal_and_value(report, tallies, events.goals, settings.value)


def _asks_steps(context: Context[RecommendSettings], trial: Trial) -> bool:
    """Under ``--predict auto`` the whole input decides, so that every split of it asks the same question."""
    parsed, asked = Parsed.of(context.work("read_ratings")), context.settings.predict
    if asked == "days" or not (trial.in_order and is_timed(parsed)):
        return False
    if asked == "next":
        return True
    turnout = find_cuts(context, parsed).turnout
    return turnout is not None and turnout.has_steps and turnout.is_of_visits


def _days(context: Context[RecommendSettings], trial: Trial, works: str, rules: RuleFiles | None) -> Days:
    vectors, keep_owned = context.work(f"{works}user_vectors"), Model.decided_by(context.work("tune")).keep_owned
    keys, now = _by_partition(vector_files(vectors)), vectors.facts["now"]
    lists = {
        method: dict(zip(keys, context.work(f"{prefix}partial_multiply").files("recommendations/"), strict=True))
        for method, prefix in ({MODEL: works} | ({RULED: "ruled_"} if rules else {})).items()
    }
    histories = _histories(context, trial, works) if keep_owned and now is not None else {}
    return Days(lists, histories, keep_owned, now, Parsed.of(trial.rows).events)


def _steps(context: Context[RecommendSettings], trial: Trial, works: str, rules: RuleFiles | None) -> Steps:
    settings, model, events = context.settings, Model.decided_by(context.work("tune")), Parsed.of(trial.rows).events
    items, now = context.work(f"{works}item_index").facts["items"], context.work(f"{works}user_vectors").facts["now"]
    return Steps(
        traits=Traits(items, now, "next", model.keep_owned, settings.repeats == "sum", events, ()),
        histories=_histories(context, trial, works),
        model=model,
        store=StoreFiles.of(context.work(f"{works}wrap_columns")),
        popularity=context.work(f"{works}cooccurrence").file(POPULARITY),
        ranker=ModelFiles.of(context, works) if context.work(f"{works}learn_ranker").facts["used"] else None,
        fallback=settings.fallback,
        rules={MODEL: RuleFiles()} | ({RULED: rules} if rules else {}),
    )


def _histories(context: Context[RecommendSettings], trial: Trial, works: str) -> dict[int, Location]:
    """Those of the rows that were learned from. A ranker has made them already."""
    index, vectors = context.work(f"{works}item_index"), context.work(f"{works}user_vectors")
    made = _by_partition(context.work(f"{works}signals").files(HISTORIES))
    return made or make_histories(context, Parsed.of(trial.rows), index, vectors)


def _by_partition(files: Sequence[Location]) -> dict[int, Location]:
    return {partition_key(file): file for file in files}


def _left_out(context: Context[RecommendSettings], strangers: int) -> list[str]:
    """A sentence for each kind of held-out row that isn't measured."""
    remarks = (
        (strangers + context.counter("USERS_LEFT_OUT"), "user", "with no row to learn from"),
        (context.counter("ROWS_DISLIKED"), "row", "rated 0 or below"),
        (context.counter("ROWS_TOO_LATE"), "row", f"after a user's first {MOST_STEPS:,} held-out steps"),
        (context.counter("PAIRS_OWNED"), "item", "that their users had already. With --keep-owned they would count"),
    )
    return [f"Left out {counted(count, noun)} {which}." for count, noun, which in remarks if count]
