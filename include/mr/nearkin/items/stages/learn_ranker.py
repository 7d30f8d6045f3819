"""Folds of held-out rows in; trees that rank a query's candidates out, and whether they are to be used.

A fold's signals come from twins of the other stages, which run on the rows that aren't held out. So no label, and
nothing later than one, can reach a feature. The trees are a piece of work, which every day of a period shares.
"""

from collections.abc import Iterator

from nearkin.contract.context import Context, Facts, Inspection, Record
from nearkin.contract.job import Note
from nearkin.items.settings import FOLDS, RecommendSettings
from nearkin.packages import digest_of, packages_of

MOST_QUERIES = 30_000
"""Whose candidates are examined, over all folds. It bounds the learning."""
MOST_WANTED = 250_000
"""Of those queries' held-out items. A query with many teaches as much as several do, and costs as much."""
_FEWEST_USERS_FOR_AUTO = 100
_COUNTERS = (
    *("FOLDS", "USERS_EXAMINED", "ITEMS_WANTED", "USERS_LEARNED_FROM", "USERS_CHECKED"),
    *("EXAMPLES", "FEATURES", "TREES"),
)


def run(context: Context[RecommendSettings]) -> Facts:
    settings = context.settings
    if not settings.may_rank:
        return {"used": False}
    from nearkin.items.describing.descriptions import described_by

    columns, description = described_by(context, "period_")
    period, model = context.work("period_rows").facts, context.work("tune").facts["model"]
    code = digest_of(packages_of(settings.signal))
    asked = {name: value for name, value in vars(settings).items() if name != "describe"}
    key = context.piece_key(period["digest"], period["events"], columns, description, model, asked, code)
    facts = (context.find_piece(key) or context.commit_piece(key, _learn(context, key))).facts
    for name, count in facts["counters"].items():
        context.count(name, count - context.counter(name))
    if facts["message"]:
        context.tell(facts["message"])
    if facts["used"] and (others := context.work("read_catalogue").facts["columns"]):
        context.tell(_described(columns, [name for name in others if name not in columns], settings.describe))
    report = {"predict": facts["question"], "day": period["day"], "describe": columns}
    return facts | {"piece": key} | ({"report": facts["report"] | report} if "report" in facts else {})


def _learn(context: Context[RecommendSettings], key: str) -> Facts:
    """Make examples from as many folds as are needed, and learn the trees into the piece ``key``."""
    from nearkin.items.ranker.learn_jobs import make_examples
    from nearkin.ranking.learn_job import TREES, learn_trees

    forced, first = context.settings.ranker == "trees", context.work(f"{FOLDS[0]}hold_out").facts
    notes: list[Note] = []
    unsold = 0
    # A query for the next step mostly wants one item, so it teaches less.
    most_queries = MOST_QUERIES * (2 if first["question"] == "next" else 1)
    for fold in FOLDS if forced or context.work("user_vectors").counters["USERS"] >= _FEWEST_USERS_FOR_AUTO else ():
        queries, wanted = (
            most_queries - context.counter("USERS_EXAMINED"),
            MOST_WANTED - context.counter("ITEMS_WANTED"),
        )
        # A fold costs a whole run, which a few more queries don't repay.
        if 2 * queries < most_queries or 2 * wanted < MOST_WANTED:
            break
        if context.work(f"{fold}hold_out").facts["split"] != first["split"]:
            break
        if context.work(f"{fold}user_vectors").counters["USERS"]:
            unsold = unsold if notes else context.work(f"{fold}signals").facts["unsold"]
            notes += make_examples(context, fold, queries, wanted)
            context.count("FOLDS", 1)
    task, drifts = _task(first), first["has_times"] and first["question"] == "days"
    learned = learn_trees(context, notes, forced=forced, plain="model", task=task, file=f"{key}/{TREES}", drifts=drifts)
    counters = {name: context.counter(name) for name in _COUNTERS}
    return learned | {"question": first["question"], "unsold": unsold, "counters": counters}


def _task(held: Facts) -> str:
    """What the examples predict, in words."""
    events = held["events"]
    goal = " or ".join(events["goals"]) if len(events["goals"]) < len(events["names"]) else None
    if held["question"] == "next":
        return f"the next {goal or 'step'}"
    return f"{f'each {goal} among ' if goal else ''}{held['split']}"


def _described(columns: list[str], others: list[str], asked: str | None) -> str:
    """A message on which of the catalogue's columns the ranker reads, and which it leaves out."""
    used = f"the catalogue's {', '.join(map(repr, columns))}" if columns else "no column of the catalogue"
    left_out = f", and leaves out {', '.join(map(repr, others))}. See --describe" if others and asked is None else ""
    return f"The ranker reads {used}{left_out}."


def records(inspection: Inspection) -> Iterator[Record]:
    """Each signal's share of what the trees gained."""
    for name, share in inspection.works["learn_ranker"].facts.get("report", {}).get("signals", {}).items():
        yield Record(name, share)
