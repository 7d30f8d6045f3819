"""The matrix and the trees in; the weights of links, interests and profiles out, with the cost of each user's list.

A sample of users each hide a fifth of their own friends, and the weights that best bring those back are chosen. A
link never enters the score of its own two ends, so nobody else's rows need to change.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from operator import mul

import numpy as np

from nearkin.arrays import Array, even_cuts
from nearkin.contract.block import Block
from nearkin.contract.context import Context, Facts, Inspection, Record
from nearkin.contract.effort import require_time
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.evaluation.metrics import per_user
from nearkin.formats.ids import quote_id
from nearkin.friends.matrix import FRIENDS, INDEX, KINDS
from nearkin.friends.scoring import HUB, Batch, Evidence, Scorer
from nearkin.friends.settings import HELD_OUT_SHARE, FriendSettings, Weights
from nearkin.kernels.chance import chance
from nearkin.storage import Location
from nearkin.units import counted

# No weight is 0, so that a user with only one kind of evidence still gets a list.
_INTEREST_WEIGHTS = [2.0**power for power in range(-4, 7)]
_PROFILE_WEIGHTS = [4.0**power for power in range(-4, 4)]
_FOLLOWER_WEIGHTS = [8.0**power for power in range(-2, 3)]
_USUAL = Weights(links=1.0, interests=1.0, profiles=0.1, followers=2.0)
_TOP = 10
_MOST_TESTED = 4000
_LEAST_TESTED = 100
_MOST_TESTED_TERMS = 2e7
_SEED = 2**63
_SECONDS_PER_TERM = 2e-9
_SECONDS_PER_PERSON = 5e-9
# What writing a user's list costs, in terms of a sum.
_TERMS_PER_USER = 1000
_USERS_PER_SHARE = 4096


@dataclass(frozen=True)
class ChooseWeights(Job[None]):
    """Estimates the time that scoring will take, cuts the users into equal shares of it, and may choose the weights.

    It is one task, and notes all of that.
    """

    evidence: Evidence
    index: Location
    weights: Weights
    """Those to use unless others are chosen. Evidence whose weight is 0 here is absent."""
    choose: bool
    most_seconds: float
    """Above this estimate the run will be refused, so no weights are tried."""
    shares: int

    def splits(self) -> list[None]:
        return [None]

    def side_inputs(self) -> list[Location]:
        return self.evidence.files

    def map(self, split: None, task: Task) -> Note:
        scorer = Scorer(self.evidence, task)
        everybody = np.arange(self.evidence.users)
        costs = np.concatenate([scorer.costs(batch, self.weights) for batch in scorer.batches(everybody, 1)])
        people = np.minimum(costs, len(costs)).sum(dtype=np.float64)
        seconds = costs.sum(dtype=np.float64) * _SECONDS_PER_TERM + people * _SECONDS_PER_PERSON
        cuts = sorted(set(even_cuts(costs + _TERMS_PER_USER, self.shares)))
        note = {"seconds": seconds, "cuts": cuts, "most_shared": self._most_shared(scorer), "hubs": self._hubs(scorer)}
        return note | (self._choice(scorer, costs) if self.choose and seconds <= self.most_seconds else {})

    def _hubs(self, scorer: Scorer) -> list[int]:
        """How many users are hubs, and how many items."""
        lengths = scorer.matrix.rows.lengths
        items = KINDS * self.evidence.users
        is_hub = (lengths > HUB) & (lengths <= scorer.max_shared) & self.evidence.skips_hubs
        return [int(is_hub[FRIENDS:items:KINDS].sum()), int(is_hub[items:].sum())]

    def _most_shared(self, scorer: Scorer) -> str:
        """A sentence that names the item or the friend that most users share, for a refusal."""
        lengths = scorer.matrix.rows.lengths
        users = self.evidence.users
        friends = lengths[: KINDS * users : KINDS] * bool(self.weights.links)
        fans = lengths[KINDS * users :]
        index = Block.read(self.index)
        if self.weights.interests and fans.max(initial=0) > friends.max():
            return f"The item {quote_id(index.arrow('items')[fans.argmax()].as_py())} has {fans.max():,} users"
        return f"The user {quote_id(index.arrow('users')[friends.argmax()].as_py())} has {friends.max():,} friends"

    def _choice(self, scorer: Scorer, costs: Array) -> Facts:
        """The best of a grid of weights, on a sample of users. It is empty if too few can be tested."""
        grid = [
            Weights(1.0, *others)
            for others in product(
                _INTEREST_WEIGHTS if self.weights.interests else [0.0],
                _PROFILE_WEIGHTS if self.weights.profiles else [0.0],
                _FOLLOWER_WEIGHTS if self.weights.followers else [0.0],
            )
        ]
        linked = np.flatnonzero(scorer.matrix.counts(FRIENDS, np.arange(len(costs))))
        totals = np.zeros((len(grid), 2))
        tested = 0
        terms = 0
        for batch in scorer.batches(linked[np.argsort(chance(linked, linked, _SEED), kind="stable")], _TOP):
            for part in scorer.parts(batch, self.weights):
                totals += (measured := self._measure(scorer, part, grid)).sum(axis=2)
                tested = tested + measured.shape[2]
                terms = terms + costs[part.users].sum()
                if tested >= _MOST_TESTED or (tested >= _LEAST_TESTED and terms >= _MOST_TESTED_TERMS):
                    return _best(grid, totals, tested)
        return _best(grid, totals, tested) if tested >= _LEAST_TESTED else {}

    def _measure(self, scorer: Scorer, batch: Batch, grid: list[Weights]) -> Array:
        """(weights, 2, users): the nDCG and the recall of each of the weights, for each user who hides a friend."""
        friends = batch.friends
        accumulator = scorer.accumulator
        hides = chance(friends.spread(batch.users), friends.columns, _SEED) < HELD_OUT_SHARE
        hidden = friends.where(hides)
        rows = np.flatnonzero(hidden.lengths)
        if not len(rows):
            return np.zeros((len(grid), 2, 0))
        batch = replace(batch, friends=friends.where(~hides)).take(rows)
        hidden = hidden.take(rows)
        banned = batch.banned()
        people = scorer.scores(batch, self.weights, banned, _TOP)
        alone = [
            scorer.scores_of(people, batch, Weights(**{name: 1.0})) if weight else 0.0
            for name, weight in self.weights._asdict().items()
        ]
        measured = []
        for weights in grid:
            blended = people.with_values(np.asarray(sum(map(mul, weights, alone))))
            values = per_user(accumulator.largest(blended, _TOP, without=banned), hidden, _TOP, accumulator)
            measured.append([values["ndcg"], values["recall"]])
        return np.array(measured)


def _best(grid: list[Weights], totals: Array, tested: int) -> Facts:
    """The weights with the highest nDCG. ``totals`` is (weights, 2): sums of nDCG and recall over ``tested`` users."""
    best = int(totals[:, 0].argmax())
    return {"weights": grid[best], "tested_users": tested, "recall": totals[best, 1] / tested}


def run(context: Context[FriendSettings]) -> Facts:
    settings = context.settings
    evidence = Evidence.of(context)
    found = context.work("connections").counters
    linked = found["FRIENDSHIPS"] > 0
    given = linked, evidence.has_interests, bool(evidence.forest), linked and evidence.directed
    usual = _USUAL if sum(given) > 1 else Weights(1.0, 1.0, 1.0)
    asked = Weights.parse(settings.weights) if settings.weights else usual
    weights = Weights(*(weight * is_given for weight, is_given in zip(asked, given, strict=True)))
    choose = not settings.weights and given[0] and sum(given) > 1
    workers = context.budget.workers
    shares = context.budget.partitions or min(4 * workers, evidence.users // _USERS_PER_SHARE + 1)
    if weights.profiles:
        searching = context.work("profile_trees").facts["search_seconds"]
        require_time(context, searching, "Finding the nearest profiles", "A tree search wants fewer --features.")
    if not weights.uses_matrix:
        cuts = sorted({share * evidence.users // shares for share in range(shares + 1)})
        return {"weights": weights, "cuts": cuts, "report": {"weights": str(weights)}}

    index = context.work("user_index").file(INDEX)
    most_seconds = 3600 * settings.max_hours * workers
    (note,) = context.run(ChooseWeights(evidence, index, weights, choose, most_seconds, shares)).mapped
    cap = min(10_000, (settings.max_shared or evidence.users) // 10 + 2)
    remedy = f"{note['most_shared']}. To leave out what so many share, give a cap such as --max-shared {cap}."
    require_time(context, note["seconds"], "Scoring every pair that shares a friend or an item", remedy)
    if any(note["hubs"]):
        hubs = " and ".join(counted(*pair) for pair in zip(note["hubs"], ("user", "item"), strict=True) if pair[0])
        context.count("HUBS", sum(note["hubs"]))
        context.tell(
            f"Hubs, which lead to more than {HUB:,} users each: {hubs}. Only a few candidates come through a hub, "
            "but it counts in full in every score and reason."
        )
    weights = Weights(*note.get("weights", weights))
    if "recall" in note:
        context.tell(
            f"Chose --weights {weights} on links that {note['tested_users']:,} users held out, "
            f"with a recall@{_TOP} of {note['recall']:.3f} there."
        )
    elif sum(given) > 1 and not settings.weights:
        context.tell(f"Used --weights {weights}: there are {'too few' if choose else 'no'} links to choose them on.")
    report = {"weights": str(weights)} | {name: note[name] for name in ("tested_users", "recall") if name in note}
    return {"weights": weights, "cuts": note["cuts"], "report": report}


def records(inspection: Inspection) -> Iterator[Record]:
    return (
        Record(*pair)
        for pair in Weights(*inspection.works["blend"].facts["weights"])._asdict().items()
        if pair != ("followers", 0)
    )
