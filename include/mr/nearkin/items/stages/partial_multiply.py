"""Joined records in; the table ``recommendations`` out, and the others that depend on the rules.

Map: column × rating. Combine: sum for each user. Reduce: drop owned items and keep the best. The join is keyed by
user partition, so one mapper sees all of a user's products, and does all three steps in place with no shuffle.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import reduce

import numpy as np

from nearkin.contract.block import Block
from nearkin.contract.context import Context, Inspection, Record
from nearkin.contract.work import Work
from nearkin.formats.columns.id_list import IdFile, PairFile
from nearkin.items.model.definition import Model
from nearkin.items.model.item_statistics import POPULARITY
from nearkin.items.model.vectors import ABSENT_USERS, INDEX, item_ids, partition_key, vector_files
from nearkin.items.rule_texts import most_repurchases
from nearkin.items.rules.rule_files import RuleFiles
from nearkin.items.rules.rules import OFFERED
from nearkin.items.scoring import bestsellers
from nearkin.items.scoring.column_store import StoreFiles
from nearkin.items.scoring.list_writer import LISTED
from nearkin.items.scoring.pairs import route
from nearkin.items.scoring.score_job import Partition, Reranker, Score
from nearkin.items.settings import RecommendSettings
from nearkin.items.similarity.columns import COLUMNS
from nearkin.items.stages import join, split_preferences
from nearkin.items.tables import NEIGHBOURS, SIMILAR_ITEMS
from nearkin.storage import Location

_DISK_BYTES_PER_ROW = 12
_FILTERS = "filter-"
_LEAST_REPEATS = 100
_REPEATS_WORTH_A_WORD = 0.15


def _partitions(works: Mapping[str, Work]) -> list[Partition]:
    files = zip(
        vector_files(works["user_vectors"]),
        split_preferences.partitions(works["split_preferences"]),
        join.partitions(works["join"]),
        strict=True,
    )
    return [Partition(*partition) for partition in files]


def run(context: Context[RecommendSettings], on_trial: bool = False, with_rules: bool = False) -> None:
    """A run ``on_trial``, as in an evaluation, has no filters, and rules only if it asks ``with_rules``.

    That is because today's stock says nothing of what people chose earlier.
    """
    works = {name: context.work(name) for name in ("user_vectors", "split_preferences", "join")}
    index, settings, partitions = context.work("item_index"), context.settings, _partitions(works)
    top = min(settings.top, index.facts["items"])
    rows = sum(works["user_vectors"].facts["partition_users"]) * top
    rows = (
        rows
        if settings.fallback or context.work("learn_ranker").facts["used"]
        else min(rows, works["join"].counters["PARTIAL_PRODUCTS"])
    )
    rows *= 1 + (0 if on_trial else context.work("rules").counters.get("SHELVES", 0))
    context.require_disk(rows * _DISK_BYTES_PER_ROW, f"Up to {rows:,} recommendations", "Lower --top, or make room.")
    filtered, strangers = (partitions, []) if on_trial else _with_filters(context, partitions)
    job = Score(
        partitions=filtered,
        store=StoreFiles.of(context.work("wrap_columns")),
        index=index.file(INDEX),
        popularity=context.work("cooccurrence").file(POPULARITY),
        model=Model.decided_by(context.work("tune")),
        top=top,
        fallback=settings.fallback,
        only_chosen=not on_trial and settings.users is not None,
        rules=RuleFiles() if on_trial and not with_rules else rules_of(context),
        ranker=_ranker(context, with_reasons=not on_trial),
        is_published=not on_trial,
        absent_users=[*works["user_vectors"].files(ABSENT_USERS), *strangers],
    )
    context.run(job)
    if NEIGHBOURS in context.work("cooccurrence").manifest.tables:
        _rule_similar_items(context, job)
    bitmaps = (Block.read(context.file(f"{LISTED}{number:06d}"))["items"] for number in range(len(partitions)))
    context.count("ITEMS_LISTED", np.bitwise_count(reduce(np.bitwise_or, bitmaps)).sum())
    for prefix in (_FILTERS, LISTED):
        context.discard(prefix)
    listed, tuned = context.counter("RECOMMENDATIONS"), "report" in context.work("tune").facts
    if job.is_published and job.rules.filters and not context.counter("ITEMS_ALLOWED"):
        cause = "--items names" if OFFERED not in job.rules.columns else "The rules offer"
        context.tell(f"{cause} none of the input's items.")
    elif not listed and context.counter("USERS_WITHOUT_LIST") and context.work("cooccurrence").counters["NEIGHBOURS"]:
        context.tell(f"No user gets a list: {_why_no_lists(job)}")
    vectors = works["user_vectors"].counters
    if not job.model.holds_own and vectors["REPEATS"] >= max(
        _LEAST_REPEATS, _REPEATS_WORTH_A_WORD * vectors["RATINGS"]
    ):
        share = vectors["REPEATS"] / (vectors["REPEATS"] + vectors["RATINGS"])
        context.tell(
            f"{share:.0%} of the rows repeat a user and an item. If people come back for the same items, "
            "--keep-owned --repeats sum lets those be recommended too."
        )
    if notice := bestsellers.notice(
        context.counter("BESTSELLERS_LISTED"), listed, top, index.facts["items"], tuned=tuned
    ):
        context.tell(notice)


def rules_of(context: Context[RecommendSettings]) -> RuleFiles:
    """All the rules that the settings put on a list."""
    return RuleFiles.of(context, most_repurchases(context.settings.max_repurchases, context.settings.top))


def _rule_similar_items(context: Context[RecommendSettings], scored: Score) -> None:
    """Write the table of similar items, from the model's neighbours and the catalogue, under the rules."""
    from nearkin.items.rules.similar_job import RuleSimilarItems
    from nearkin.items.rules.variant_tables import for_every_variant

    model = context.work("cooccurrence")
    columns = list(zip(model.files(COLUMNS), model.facts["first_items"], strict=True))
    if context.settings.likens:
        from nearkin.items.ranker.likening import LIKENING, likened

        columns = likened(context, columns)
    holds_own = scored.model.keep_owned and not context.settings.product
    context.run(RuleSimilarItems(columns, scored.index, scored.rules, holds_own))
    if context.settings.likens:
        context.discard(LIKENING)
    for_every_variant(context, SIMILAR_ITEMS, scored.rules, range(len(columns)))


def _ranker(context: Context[RecommendSettings], *, with_reasons: bool) -> Reranker | None:
    """The files of the ranker, or None if it isn't used."""
    if not context.work("learn_ranker").facts["used"]:
        return None
    from nearkin.items.model.history_job import HISTORIES
    from nearkin.items.ranker.fitted import ModelFiles
    from nearkin.items.ranker.ranked_lists import RankerFiles

    return RankerFiles(ModelFiles.of(context), context.work("signals").files(HISTORIES), with_reasons)


def _with_filters(
    context: Context[RecommendSettings], partitions: list[Partition]
) -> tuple[list[Partition], list[Location]]:
    """The partitions, with the pairs of ``--users`` and ``--exclude`` routed to them.

    Also returns the files of those with exclusions who get no list, and are in no partition.
    """
    settings, pairs = context.settings, [PairFile(file) for file in context.files("exclude")]
    chosen = route(context, [IdFile(file) for file in context.files("users")], f"{_FILTERS}users-")
    # With a fallback even strangers are offered something, so those with exclusions need lists of their own.
    listed, dropped = settings.fallback and settings.users is None, context.files("drop_users")
    excluded = route(context, pairs, f"{_FILTERS}pairs-", with_strangers=listed, dropped_users=dropped)
    if settings.users is not None and not chosen.files:
        context.tell("--users names none of the input's users.")
    if settings.exclude is not None and not excluded.matched:
        context.tell("--exclude names none of the input's users together with one of its items.")
    keys = (partition_key(partition.vectors) for partition in partitions)
    return [
        replace(partition, chosen=chosen.files.get(key), excluded=excluded.files.get(key))
        for partition, key in zip(partitions, keys, strict=True)
    ], excluded.strangers_files


def _why_no_lists(job: Score) -> str:
    causes = ["already has it", "would score it 0 or below"]
    if job.model.scoring == "average":
        causes.append("has only one item that leads to it, and --scoring average needs two")
    if job.rules.filters or any(partition.excluded for partition in job.partitions):
        causes.append("is kept from it by a filter")
    return f"no items share users in a way that leads anywhere new. For each neighbour, a user {', or '.join(causes)}."


def records(inspection: Inspection) -> Iterator[Record]:
    """Each user's combined vector, before owned items are dropped."""
    ids = item_ids(inspection.works["item_index"]).to_pylist()
    store = StoreFiles.of(inspection.works["wrap_columns"]).open()
    numbers = range(len(ids))
    for partition in _partitions(inspection.works):
        users, joined = partition.read(store, Model.decided_by(inspection.works["tune"]).weight)
        for row, user in enumerate(users.to_pylist()):
            if not inspection.concerns(user):
                continue
            entries = slice(*joined.offsets[row : row + 2])
            had = store.item_at[joined.references["place"][joined.keys[entries]]]
            sums: dict[int, float] = {}
            for item, rating in zip(had.tolist(), joined.ratings[entries].tolist(), strict=True):
                for neighbour, similarity in store.record(numbers, item).items():
                    sums[neighbour] = sums.get(neighbour, 0.0) + rating * similarity
            yield Record(user, {ids[item]: sums[item] for item in sorted(sums)})
