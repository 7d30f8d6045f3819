"""Folds of held-out rows in; trees that rank a user's candidates out, and whether they are to be used.

A fold's signals come from twins of the other stages, which run on the rows that aren't held out. So no label, and
nothing later than one, can reach a feature.
"""

from collections.abc import Iterator

from nearkin.contract.context import Context, Facts, Inspection, Record
from nearkin.errors import InputError
from nearkin.items.settings import FOLDS, RecommendSettings
from nearkin.items.tuning.holdout import LEAST_USERS

MOST_USERS = 30_000
"""Whose candidates are examined, over all folds. It bounds the learning."""
MOST_WANTED = 250_000
"""Of those users' held-out items. A user with many teaches as much as several do, and costs as much."""
LEAST_USERS_FOR_AUTO = 500


def run(context: Context[RecommendSettings]) -> Facts:
    settings = context.settings
    if not settings.may_rank:
        return {"used": False}
    from nearkin.items.ranker.learn_jobs import EXAMPLES, make_examples
    from nearkin.ranking.learn_job import Learn

    forced, signal_of, first = settings.ranker == "trees", None, FOLDS[0]
    names: list[str] = []
    least = LEAST_USERS if forced else LEAST_USERS_FOR_AUTO
    for fold in FOLDS if context.work("user_vectors").counters["USERS"] * len(FOLDS) >= least else ():
        users, wanted = MOST_USERS - context.counter("USERS_EXAMINED"), MOST_WANTED - context.counter("ITEMS_WANTED")
        # A fold costs a whole run, which a few more users don't repay.
        if 2 * users < MOST_USERS or 2 * wanted < MOST_WANTED:
            break
        if context.work(f"{fold}hold_out").facts["split"] != context.work(f"{first}hold_out").facts["split"]:
            break
        if context.work(f"{fold}user_vectors").counters["USERS"]:
            files, found = make_examples(context, fold, users, wanted)
            names, signal_of = names + files, signal_of or found
            context.count("FOLDS", 1)
    if signal_of is None or context.counter("USERS_LEARNED_FROM") < least:
        context.discard("")
        found_users = context.counter("USERS_LEARNED_FROM")
        cause = f"The ranker needs {least:,} users with a held-out item among their candidates, and has {found_users:,}"
        if forced:
            raise InputError(f"{cause}. Leave out --ranker trees.")
        context.tell(f"{cause}, so the lists are the model's own.")
        return {"used": False}
    to_learn, to_check = ([context.file(f"{EXAMPLES}{use}-{name}") for name in names] for use in ("learn", "check"))
    (found,) = context.run(Learn(to_learn, to_check, signal_of, context.budget)).mapped
    for prefix in (EXAMPLES, "held-"):
        context.discard(prefix)
    leaning = dict(
        sorted(
            zip(context.work(f"{first}signals").facts["signals"], found.pop("gains"), strict=True),
            key=lambda pair: -pair[1],
        )
    )
    used = forced or found.get("ndcg", 0) > found.get("model_ndcg", 0)
    if found:
        leading = ", ".join(f"{name} ({share:.0%})" for name, share in list(leaning.items())[:4])
        context.tell(
            f"For {context.counter('USERS_CHECKED'):,} users that it didn't learn from, the ranker's nDCG@10 is "
            f"{found['ndcg']:.3f}, and the model's alone {found['model_ndcg']:.3f}. "
            + (f"It leans on these signals: {leading}." if used else "So it is not used.")
        )
    return {"used": used, "report": {"used": used, **found, "signals": leaning}}


def records(inspection: Inspection) -> Iterator[Record]:
    """Each signal's share of what the trees gained."""
    for name, share in inspection.works["learn_ranker"].facts.get("report", {}).get("signals", {}).items():
        yield Record(name, share)
