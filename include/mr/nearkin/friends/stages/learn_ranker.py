"""The matrix in; trees that rank a user's candidates out, and whether they beat the blend on held-out links."""

from collections.abc import Iterator
from dataclasses import replace

from nearkin.contract.context import Context, Facts, Inspection, Record
from nearkin.errors import InputError
from nearkin.friends.matrix import matrix_files
from nearkin.friends.ranker.examining import Examination
from nearkin.friends.ranker.examples import EXAMPLES, MakeExamples
from nearkin.friends.ranker.folds import FOLD, Fold, MakeFolds
from nearkin.friends.ranker.standing import STANDING, MeasureStanding, Network
from nearkin.friends.scoring import Evidence
from nearkin.friends.settings import FriendSettings, Weights
from nearkin.friends.times import Clock
from nearkin.ranking.learn_job import TREES, Learn

_LEAST_LINKS_FOR_AUTO, _LEAST_USERS_FOR_AUTO, _LEAST_USERS = 2000, 500, 20
# These bound the time, and follow from the data alone. Past about 160,000 users, each gets fewer candidates and trees.
_ALL_CANDIDATES, _LEAST_CANDIDATES, _MOST_CANDIDATES = 24_000_000, 24, 150
_LEAST_TREES, _MOST_TREES = 100, 300
_MOST_EXAMPLES, _MOST_USERS = 1_500_000, 30_000


def run(context: Context[FriendSettings]) -> Facts:
    settings, links = context.settings, context.work("connections").counters["FRIENDSHIPS"]
    forced = settings.ranker == "trees"
    if settings.weights or settings.ranker == "none" or not (forced or links >= _LEAST_LINKS_FOR_AUTO):
        return {"used": False}
    if not links:
        raise InputError("The ranker learns from links, and there are none. Leave out --ranker trees.")
    whole, cuts = Evidence.of(context), context.work("blend").facts["cuts"]
    candidates = min(max(_ALL_CANDIDATES // whole.users, _LEAST_CANDIDATES), _MOST_CANDIDATES)
    examples, clock = _examples(context, whole, candidates, cuts)
    names: list[str] = next(filter(None, context.run(examples).mapped), [])
    least, taught = _LEAST_USERS if forced else _LEAST_USERS_FOR_AUTO, context.counter("USERS_LEARNED_FROM")
    if taught < least:
        context.discard("")
        cause = f"The ranker needs {least:,} users with a held-out link among their candidates, and has {taught:,}"
        if forced:
            raise InputError(f"{cause}. Leave out --ranker trees.")
        context.tell(f"{cause}, so the lists are the blend's.")
        return {"used": False}

    report = _learn(context, examples, names, min(max(2 * candidates, _LEAST_TREES), _MOST_TREES))
    for prefix in (EXAMPLES, FOLD):
        context.discard(prefix)
    facts = {"used": report["used"], "report": report, "clock": clock, "candidates": candidates}
    if report["used"]:
        network = Network(whole, Clock(*clock) if clock else None)
        facts["standing"] = context.run(MeasureStanding([network], [STANDING + "whole"], cuts)).mapped[0]
    return facts


def _examples(
    context: Context[FriendSettings], whole: Evidence, candidates: int, cuts: list[int]
) -> tuple[MakeExamples, list[float] | None]:
    """Makes the folds. Returns the job that examines them, and the clock of the whole matrix."""
    wanted = min(_MOST_EXAMPLES // candidates, _MOST_USERS)
    (made,) = context.run(MakeFolds(whole, wanted)).mapped
    folds, networks = [Fold(**one["fold"]) for one in made["folds"]], []
    for fold, clock in zip(folds, (one["clock"] for one in made["folds"]), strict=True):
        files = [context.file(name) for name in matrix_files(fold.prefix, timed=clock is not None)]
        networks.append(Network(replace(whole, matrix=files), clock and Clock(*clock)))
    tables = [fold.prefix + STANDING for fold in folds]
    columns = context.run(MeasureStanding(networks, tables, cuts)).mapped[0]
    examinations = [
        (fold, Examination(network, context.file(table), columns, candidates))
        for fold, network, table in zip(folds, networks, tables, strict=True)
    ]
    context.count("FOLDS", len(folds))
    share = wanted / max(1, sum(one["users"] for one in made["folds"]))
    blend = Weights(*context.work("blend").facts["weights"])
    return MakeExamples(whole, examinations, blend, share, cuts), made["clock"]


def _learn(context: Context[FriendSettings], examples: MakeExamples, features: list[str], trees: int) -> Facts:
    to_learn, to_check = ([context.file(name) for name in examples.names(use)] for use in ("learn", "check"))
    job = Learn(to_learn, to_check, features, context.budget, trees, TREES)
    (found,) = context.run(job).mapped
    leaning = found["signals"]
    ndcg, blend_ndcg = found.get("ndcg", 0), found.get("plain_ndcg", 0)
    used, by_time = context.settings.ranker == "trees" or ndcg > blend_ndcg, examples.folds[0][0].cut is not None
    if "ndcg" in found:
        leading = ", ".join(f"{name} ({share:.0%})" for name, share in list(leaning.items())[:4])
        context.tell(
            f"On the {'later' if by_time else 'held-out'} links of users that it didn't learn from, the ranker's "
            f"nDCG@10 is {ndcg:.3f}, and the blend's {blend_ndcg:.3f}. "
            + (f"It ranks the lists, and leans on: {leading}." if used else "So the lists are the blend's.")
        )
    return {"used": used, "by_time": by_time, "ndcg": ndcg, "blend_ndcg": blend_ndcg, "signals": leaning}


def records(inspection: Inspection) -> Iterator[Record]:
    """Whether the ranker is used, and each signal's share of what its trees gained."""
    facts = inspection.works["learn_ranker"].facts
    yield Record("used", int(facts["used"]))
    yield from (Record(name, share) for name, share in facts.get("report", {}).get("signals", {}).items())
