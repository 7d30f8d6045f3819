"""The matrix in; trees that rank a user's candidates out, and whether they are to be used in place of the blend."""

from collections.abc import Iterator
from dataclasses import replace

from nearkin.contract.context import Context, Facts, Inspection, Record
from nearkin.errors import InputError
from nearkin.friends.matrix import matrix_files
from nearkin.friends.ranker.folds import FOLD, Fold, MakeFolds
from nearkin.friends.ranker.jobs import MakeExamples, MeasureStanding
from nearkin.friends.ranker.network import STANDING, Network
from nearkin.friends.ranker.signal import FriendSignal
from nearkin.friends.ranker.signals import SIGNALS
from nearkin.friends.scoring import Evidence
from nearkin.friends.settings import FriendSettings, Weights
from nearkin.friends.times import Clock
from nearkin.ranking.learn_job import learn_trees
from nearkin.ranking.outside import with_outside

_LEAST_LINKS_FOR_AUTO = 2000
# These bound the time, and follow from the data alone. Past 160,000 users each gets fewer candidates, then trees.
_ALL_CANDIDATES, _LEAST_CANDIDATES, _MOST_CANDIDATES = 24_000_000, 24, 150
_LEAST_TREES, _MOST_TREES = 100, 200
_MOST_EXAMPLES, _MOST_USERS = 1_500_000, 30_000


def run(context: Context[FriendSettings]) -> Facts:
    settings, links = context.settings, context.work("connections").counters["FRIENDSHIPS"]
    with_outside(SIGNALS, settings.signal, FriendSignal)  # A wrong name is refused here, and not by a task.
    forced = settings.ranker == "trees"
    if settings.weights or settings.ranker == "none" or not (forced or links >= _LEAST_LINKS_FOR_AUTO):
        if settings.signal:
            context.tell(f"--signal is not used, since the ranker needs {_LEAST_LINKS_FOR_AUTO:,} links.")
        return {"used": False}
    if not links:
        raise InputError("The ranker learns from links, and there are none. Leave out --ranker trees.")
    evidence, blend = Evidence.of(context), context.work("blend").facts
    candidates = min(max(_ALL_CANDIDATES // evidence.users, _LEAST_CANDIDATES), _MOST_CANDIDATES)
    whole = Network(evidence, settings.signal, candidates)
    wanted = min(_MOST_EXAMPLES // candidates, _MOST_USERS)
    (made,) = context.run(MakeFolds(evidence, wanted)).mapped
    folds = [Fold(**fold) for fold in made["folds"]]
    context.count("FOLDS", len(folds))

    def measured(networks: list[Network], files: list[str]) -> list[Network]:
        names = context.run(MeasureStanding(networks, blend["cuts"], files)).mapped[0]
        pairs = zip(networks, map(context.file, files), strict=True)
        return [replace(network, standing=file, standing_names=names) for network, file in pairs]

    def network_of(fold: Fold, clock: list[float] | None) -> Network:
        matrix = [context.file(name) for name in matrix_files(fold.prefix, timed=bool(clock))]
        return replace(whole, evidence=replace(evidence, matrix=matrix), clock=Clock(*clock) if clock else None)

    networks = measured([*map(network_of, folds, made["clocks"])], [fold.prefix + STANDING for fold in folds])
    share = wanted / max(1, made["users"])
    notes = context.run(MakeExamples(networks, blend["cuts"], folds, evidence, Weights(*blend["weights"]), share))
    context.discard(FOLD)
    by_time, rounds = folds[0].cut is not None, min(max(2 * candidates, _LEAST_TREES), _MOST_TREES)
    task = "later links" if by_time else "held-out links"
    facts = learn_trees(context, notes.mapped, forced=forced, plain="blend", task=task, rounds=rounds)
    if facts["message"]:
        context.tell(facts["message"])
    if "report" in facts:
        facts["report"] = {"by_time": by_time, "ndcg": 0, "blend_ndcg": 0} | facts["report"]
    if facts["used"]:
        (whole,) = measured([replace(whole, clock=made["clock"] and Clock(*made["clock"]))], [f"{STANDING}whole"])
        facts["network"] = {name: getattr(whole, name) for name in ("outside", "candidates", "clock", "standing_names")}
    return facts


def records(inspection: Inspection) -> Iterator[Record]:
    """Whether the ranker is used, and each signal's share of what its trees gained."""
    facts = inspection.works["learn_ranker"].facts
    yield Record("used", int(facts["used"]))
    yield from (Record(name, share) for name, share in facts.get("report", {}).get("signals", {}).items())
