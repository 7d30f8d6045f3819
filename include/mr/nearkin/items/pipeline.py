"""The stages of item recommendations, after *Mahout in Action*, chapter 6."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from nearkin.contract.inputs import InputFile
from nearkin.contract.pipeline import Pipeline, Stage, twins
from nearkin.contract.settings import bad_rows_table
from nearkin.ingest.events.settings import EVENT_READING, reads_table
from nearkin.items.contents import CONTENTS
from nearkin.items.model.definition import MODEL_SETTINGS
from nearkin.items.settings import FOLDS, EvaluateSettings, RecommendSettings
from nearkin.units import counted


def _summarise(counters: Mapping[str, Mapping[str, int]]) -> str:
    vectors, lists = counters["user_vectors"], counters["partial_multiply"]
    # A fallback also serves those whose rows all lie before the window.
    users = max(vectors["USERS"], lists["USERS_WITH_LIST"] + lists.get("USERS_WITHOUT_LIST", 0))
    return (
        f"{counted(lists['RECOMMENDATIONS'], 'recommendation')} for {lists['USERS_WITH_LIST']:,} of "
        f"{counted(users, 'user')}, from {counted(vectors['RATINGS'], 'rating')} of "
        f"{counted(counters['item_index']['ITEMS'], 'item')}."
    )


def _has_times(settings: RecommendSettings, files: Mapping[str, Sequence[InputFile]]) -> bool:
    from nearkin.items.stages.read_ratings import has_times

    return has_times(settings, files)


def _stage(name: str, summary: str, **declared: Any) -> Stage:
    return Stage(f"nearkin.items.stages.{name}", summary, **declared)


READ_RATINGS = _stage(
    "read_ratings",
    "Parses the input into blocks. Each day's files are parsed once.",
    settings=EVENT_READING,
    volatile=reads_table,
    tables=(bad_rows_table("input"),),
)
READ_CATALOGUE = _stage(
    "read_catalogue",
    "Parses the catalogue, if there is one. Its id is the column that holds the input's items.",
    needs=("read_ratings",),
    settings=("catalogue", "catalogue_table", "database", "time_format"),
    volatile=lambda settings: settings.catalogue_table is not None,
)
_PRODUCTS = _stage(
    "variants.products",
    "With --product: the same rows, in which all the variants of a product have one id.",
    needs=("read_ratings", "read_catalogue"),
    settings=("product", "value"),
    idle=lambda settings: not settings.product,
)
_RULES = _stage(
    "rules",
    "For each item of the catalogue: its title, and whether it is offered, boosted, capped or shelved.",
    needs=("read_catalogue",),
    settings=("only", "at_most", "boost", "shelves", "timezone", "decimal", "time_format"),
)

_MAY_RANK = ("ranker", "similarity", "scoring")
_MEASURED = (
    *("item_index", "user_vectors", "cooccurrence", "wrap_columns"),
    *("learn_ranker", "signals", "partial_multiply"),
)
_MEASURING = ("top", "predict", "repeats", "fallback", "value")
_LEARNED_FROM = ("hold_out", "user_vectors", "cooccurrence", "wrap_columns", "signals")
_FITTING = ("keep_owned", "repeats", "describe", "signal")
_FITTED = ("tune", "cooccurrence", "wrap_columns", "learn_ranker", "signals")

LISTING = (
    _stage(
        "item_index",
        "Numbers the items in id order, and cuts the users into ranges.",
        needs=("read_ratings", "read_catalogue", "products"),
        settings=_MAY_RANK,
    ),
    _stage(
        "user_vectors",
        "Each user's items and ratings.",
        needs=("read_ratings", "item_index"),
        settings=("repeats", "min_prefs", "max_prefs", "fallback", "day", "timezone"),
    ),
    _stage(
        "tune",
        "Decides the model: as given, or with auto, the best on a validation split.",
        needs=(
            "read_ratings",
            "item_index",
            "period_rows",
            "sample_users",
            "sample_hold_out",
            "sample_item_index",
            "sample_user_vectors",
        ),
        # With all that its sample reads, since these name the choice that the days of a period share.
        settings=(*MODEL_SETTINGS, "predict", "ranker", "repeats", "min_prefs", "max_prefs"),
    ),
    _stage(
        "cooccurrence",
        "For each item, its most similar items: by default those that share the most users.",
        needs=("item_index", "user_vectors", "tune"),
        settings=("has_rules", "likens", "max_hours"),
        tables=("similar_items", "neighbours"),
    ),
    _stage(
        "wrap_columns", "Those columns as one store, keyed by item for the join.", needs=("item_index", "cooccurrence")
    ),
    _stage("split_preferences", "The user vectors, keyed by item.", needs=("item_index", "user_vectors")),
    _stage(
        "join",
        "For each item: its column, its users and their ratings.",
        needs=("item_index", "user_vectors", "wrap_columns", "split_preferences"),
    ),
    _stage(
        "learn_ranker",
        "With auto: learns trees that rank each user's candidates, and checks them against the model alone.",
        # After cooccurrence, so that two EASE matrices are never held at once.
        needs=(
            *("read_catalogue", "user_vectors", "tune", "cooccurrence", "period_rows", "period_item_index"),
            *(fold + name for fold in FOLDS for name in _LEARNED_FROM),
        ),
        # With all that its folds read, since these name the trees that the days of a period share.
        settings=(*_MAY_RANK, *_FITTING, "predict", "min_prefs", "max_prefs"),
    ),
    _stage(
        "signals",
        "For the ranker: what follows what, what is rising, what is bought again, and what is alike.",
        needs=("read_ratings", "read_catalogue", "item_index", "user_vectors", "tune", "learn_ranker"),
        settings=_FITTING,
    ),
    _stage(
        "partial_multiply",
        "Multiplies columns by ratings, sums them for each user, drops owned items, ranks and keeps the best.",
        needs=("item_index", "user_vectors", "split_preferences", "join", "read_catalogue", "rules", *_FITTED),
        settings=(
            *("top", "users", "items", "exclude", "drop_users", "fallback", "max_repurchases", "has_rules", "product"),
            *("likens", "describe"),
        ),
        tables=(
            *("recommendations", "popular_items", "unserved", "reasons", "shelves", "items"),
            *("similar_items", "likened"),
        ),
    ),
)
"""From parsed rows to lists. The gate and ``evaluate`` run twins of these on the rows that aren't held out."""

_HOLD_OUT = _stage(
    "trials.hold_out",
    "Holds some rows out, to be predicted.",
    needs=("read_ratings",),
    settings=("keep_owned", "predict"),
)


def _on_trial(stages: Iterable[Stage]) -> list[Stage]:
    filtering = ("cooccurrence", "partial_multiply")
    return [replace(stage, arguments={"on_trial": True}) if stage.name in filtering else stage for stage in stages]


def _held_out(prefix: str, purpose: str, fold: int, names: Sequence[str], **stand_ins: str) -> tuple[Stage, ...]:
    """A ``hold_out`` for that purpose, and twins of the named stages on the rows that it keeps."""
    stages = {stage.name: stage for stage in _on_trial(LISTING)}
    stages["user_vectors"] = replace(stages["user_vectors"], arguments={"may_be_empty": True})
    stages["item_index"] = replace(stages["item_index"], arguments={"with_unsold": False})
    signals = stages["signals"]
    stages["signals"] = replace(signals, needs=signals.needs[:-1], arguments={"for_learning": True})
    holding = twins([replace(_HOLD_OUT, arguments={"purpose": purpose, "fold": fold})], prefix, **stand_ins)
    stand_ins["read_ratings"] = f"{prefix}hold_out"
    return *holding, *twins([stages[name] for name in names], prefix, **stand_ins)


_FOR_TUNING = (
    _stage(
        "trials.sample_users",
        "A bounded sample of whole users.",
        needs=("read_ratings",),
        stand_ins={"read_ratings": "period_rows"},
    ),
    *_held_out("sample_", "tuning", 0, ("item_index", "user_vectors"), read_ratings="sample_users"),
)
_FOR_LEARNING = (
    _stage(
        "trials.period_rows",
        "The rows that all days of the tuning period share.",
        needs=("read_ratings",),
        settings=("day", "window_days", "timezone", "retune_days"),
    ),
    *twins([replace(LISTING[0], arguments={"with_unsold": False})], "period_", read_ratings="period_rows"),
    *(
        stage
        for number, fold in enumerate(FOLDS)
        for stage in _held_out(
            fold, "learning", number, _LEARNED_FROM[1:], read_ratings="period_rows", item_index="period_item_index"
        )
    ),
)
_ON_TRIAL = (*_on_trial(stage for stage in LISTING if stage.name != "tune"), *_FOR_LEARNING)
_FOR_THE_GATE = (*twins([_HOLD_OUT], "trial_"), *twins(_ON_TRIAL, "trial_", read_ratings="trial_hold_out"))


def _by_product(pipeline: Pipeline) -> Pipeline:
    """With ``products`` standing in for ``read_ratings``, for all that is learned from the rows."""

    def redirected(stage: Stage) -> Stage:
        if stage.name in ("read_catalogue", "hindsight"):
            return stage
        sources = {need: "products" if source == "read_ratings" else source for need, source in stage.sources.items()}
        return replace(stage, stand_ins=sources)

    stages, on_demand = (tuple(map(redirected, some)) for some in (pipeline.stages, pipeline.on_demand))
    return replace(pipeline, stages=stages, on_demand=(_PRODUCTS, *on_demand))


_BY_ITEM = Pipeline(
    kind="item_recommendations",
    settings=RecommendSettings,
    summarise=_summarise,
    view="nearkin.items.view",
    has_times=_has_times,
    contents=CONTENTS,
    stages=(
        READ_RATINGS,
        READ_CATALOGUE,
        _RULES,
        *LISTING,
        _stage(
            "model",
            "For live answers: publishes a ranker and the users' histories, and with profiles what new users get.",
            needs=("item_index", "user_vectors", "rules", *_FITTED),
            settings=(
                *("users", "exclude", "drop_users", "day", "window_days", "timezone"),
                *("profiles", "top", "items", "product"),
            ),
            tables=("model", "profiles", "newcomers"),
        ),
        _stage(
            "bought_together",
            "With a column of baskets: for each item, those that share its baskets beyond chance.",
            needs=("read_ratings", "item_index", "rules"),
            settings=("min_baskets", "max_basket", "top", "items", "product"),
            tables=("bought_together",),
        ),
        _stage(
            "trials.hindsight",
            "With a day: how well the lists of the day before predicted this day's rows.",
            needs=("read_ratings",),
            settings=("day", "timezone", "value"),
            volatile=lambda settings: settings.day is not None,
        ),
        _stage(
            "trials.quality_gate",
            "If a floor is set: measures the model on held-out ratings, and stops a poor result from being published.",
            needs=("read_ratings", "tune", "learn_ranker", "trial_hold_out", *(f"trial_{name}" for name in _MEASURED)),
            settings=("min_ndcg", *_MEASURING),
        ),
    ),
    on_demand=(*_FOR_TUNING, *_FOR_LEARNING, *_FOR_THE_GATE),
)
ITEM_RECOMMENDATIONS = _by_product(_BY_ITEM)


def evaluation(*, with_test: bool) -> Pipeline:
    """The stages of ``nearkin evaluate``. With no test file, they hold rows out."""
    rows = "read_ratings" if with_test else "hold_out"
    holding = (
        () if with_test else (replace(_HOLD_OUT, settings=(*_HOLD_OUT.settings, "seed", "split", "cut", "timezone")),)
    )
    measure = _stage(
        "trials.evaluate",
        "Measures the lists against the held-out rows.",
        needs=(*dict.fromkeys(("read_ratings", rows)), "tune", "rules", *_MEASURED, "ruled_partial_multiply"),
        settings=tuple(
            dict.fromkeys(
                ("test", "profiles", "has_rules", "product", "items", "max_repurchases", *_MEASURING, *EVENT_READING)
            )
        ),
    )
    listing = twins(_on_trial(LISTING), "", read_ratings=rows)
    ruled = twins([replace(listing[-1], arguments={"on_trial": True, "with_rules": True})], "ruled_")
    # Next steps are ranked where they are measured, and need no list for each user.
    scoring = [stage for stage in listing if stage.name in ("split_preferences", "join", "partial_multiply")]
    fitting = [stage for stage in listing if stage not in scoring]
    by_item = replace(
        _BY_ITEM,
        kind="item_evaluation",
        settings=EvaluateSettings,
        stages=(READ_RATINGS, READ_CATALOGUE, _RULES, *holding, *fitting, measure),
        on_demand=(*twins((*_FOR_TUNING, *_FOR_LEARNING), "", read_ratings=rows), *scoring, *ruled),
    )
    return _by_product(by_item)
