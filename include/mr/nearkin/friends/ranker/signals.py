"""Nearkin's signals about people. What two users share is counted exactly. Longer paths pass through no hub.

Their sources only nominate: as features, a source's share and rank cost time and add nothing to the exact counts.
"""

import numpy as np

from nearkin.arrays import Array
from nearkin.friends.matrix import FOLLOWERS, FRIENDS, INTERESTS
from nearkin.friends.overlaps import Factor, Probe
from nearkin.friends.ranker.signal import FriendQueries, FriendSignal, Probes
from nearkin.friends.scoring import HUB
from nearkin.friends.settings import Weights
from nearkin.kernels.sparse import Rows
from nearkin.ranking.candidates import Features
from nearkin.ranking.signal import Scores

EVERY_PATH = Weights(links=1.0, interests=1.0)
_BAR_RANK = 20
_LEAST_COSINE = 0.01


def _degrees(queries: FriendQueries, candidates: Rows) -> tuple[Array, Array]:
    """For each candidate: the links from the user, and those to the candidate. Both count as 1 at least."""
    found = queries.measured(candidates)["degrees"]
    return np.maximum(found["links, own"], 1), np.maximum(found.get("followers, their", found["links, their"]), 1)


def _damped(queries: FriendQueries, people: Rows) -> Rows:
    """Each value over the square root of that person's count of links."""
    return people.with_values(
        people.values / np.sqrt(np.maximum(queries.standing["degrees: links"][people.columns], 1))
    )


def _scored(queries: FriendQueries, friends: Rows) -> tuple[Rows, Array]:
    """The friends within ``--max-shared``, and the friend count of each, as 2 at least."""
    counts = queries.scorer.matrix.counts(FRIENDS, friends.columns)
    within = counts <= queries.scorer.max_shared
    return friends.where(within), np.maximum(counts[within], 2)


def _over_the_best(found: Features, candidates: Rows, *names: str) -> Features:
    """These features, and each of the named ones as a share of its greatest among the user's candidates."""
    for name in names:
        best = candidates.with_values(found[name]).extremes(np.maximum)
        found[f"{name}, over the best"] = found[name] / candidates.spread(np.where(best > 0, best, 1))
    return found


class Degrees(FriendSignal):
    """How well linked both users are. It nominates a few of those behind hubs, whom no other source reaches."""

    name = "degrees"

    def standing(self, queries: FriendQueries) -> Features:
        kinds = {"links": FRIENDS, "followers": FOLLOWERS} if self.scorer.matrix.directed else {"links": FRIENDS}
        return {name: self.scorer.matrix.counts(kind, queries.users) for name, kind in kinds.items()}

    def scores(self, queries: FriendQueries) -> dict[str, Scores]:
        some = self.scorer.through(self.scorer.factors(queries, EVERY_PATH)[1], queries.users, queries.top)
        return {"hubs": Scores(some, queries.top, is_feature=False)}

    def features(self, queries: FriendQueries, candidates: Rows) -> Features:
        own, theirs = _degrees(queries, candidates)
        return super().features(queries, candidates) | {"ratio": theirs / own}


class MutualFriends(FriendSignal):
    """The paths of two links from the user to the candidate."""

    name = "mutual friends"

    def scores(self, queries: FriendQueries) -> dict[str, Scores]:
        return {"near": Scores(queries.near, queries.nominees, is_feature=False)}

    def probes(self, queries: FriendQueries) -> Probes:
        friends, degrees = _scored(queries, queries.friends)
        worths = {"count": np.ones(len(degrees)), "Adamic-Adar": 1 / np.log(degrees), "allocation": 1 / degrees}
        return {self.scorer.matrix.toward: {name: Probe(friends.with_values(one)) for name, one in worths.items()}}

    def features(self, queries: FriendQueries, candidates: Rows) -> Features:
        found, (own, theirs) = super().features(queries, candidates), _degrees(queries, candidates)
        found |= {"Jaccard": found["count"] / (own + theirs - found["count"]), "of theirs": found["count"] / theirs}
        return _over_the_best(found, candidates, "allocation")


class LongerPaths(FriendSignal):
    """The paths of three links, each divided by the square roots of the friend counts along it."""

    name = "longer paths"

    def probes(self, queries: FriendQueries) -> Probes:
        return {self.scorer.matrix.toward: {"three steps": Probe(_damped(queries, queries.near))}}

    def features(self, queries: FriendQueries, candidates: Rows) -> Features:
        three, (own, theirs) = super().features(queries, candidates)["three steps"], _degrees(queries, candidates)
        found = {"three steps": three, "to theirs": three / np.sqrt(theirs), "for both": three / np.sqrt(own * theirs)}
        return _over_the_best(found, candidates, "three steps", "to theirs")


class Recency(FriendSignal):
    """How fresh the links on the paths of two are, and both users' own."""

    name = "recency"

    def applies(self) -> bool:
        return self.clock is not None

    def standing(self, queries: FriendQueries) -> Features:
        found: Features = {}
        for kind in sorted({FRIENDS, self.scorer.matrix.toward}):
            links = self.links(queries.users, kind)
            found |= {f"newest {kind}": links.extremes(np.maximum), f"oldest {kind}": links.extremes(np.minimum)}
            found[f"fresh {kind}"] = links.sums()
        return found

    def probes(self, queries: FriendQueries) -> Probes:
        friends, degrees = _scored(queries, self.links(queries.users))
        fresh = friends.with_values(friends.values / np.sqrt(degrees))
        second = Probe(friends.with_values(1 / np.sqrt(degrees)), Factor.FRESHNESS)
        probes = {"first step": Probe(fresh), "second step": second, "both steps": Probe(fresh, Factor.FRESHNESS)}
        return {self.scorer.matrix.toward: probes}

    def features(self, queries: FriendQueries, candidates: Rows) -> Features:
        return _over_the_best(super().features(queries, candidates), candidates, "both steps")


class Followers(FriendSignal):
    """Whether the candidate follows the user, and the other three ways in which two users can meet a third."""

    name = "followers"

    def applies(self) -> bool:
        return self.scorer.matrix.directed

    def standing(self, queries: FriendQueries) -> Features:
        followers = self.scorer.matrix.of(FOLLOWERS, queries.users)
        returned = queries.friends.with_values(self.accumulator.look_up(followers, queries.friends)).sums()
        return {"followed back": (returned + 0.5) / (followers.lengths + 1)}

    def scores(self, queries: FriendQueries) -> dict[str, Scores]:
        followers = _damped(queries, self.links(queries.users, FOLLOWERS))
        return {"followers": Scores(followers, queries.nominees, is_feature=False)}

    def probes(self, queries: FriendQueries) -> Probes:
        followers = Probe(_damped(queries, self.scorer.matrix.of(FOLLOWERS, queries.users)))
        fans = np.maximum(self.scorer.matrix.counts(FOLLOWERS, queries.friends.columns), 1)
        itself = Rows.of_ones(np.arange(len(queries.users) + 1), queries.users)
        followed = {
            "follows the user": Probe(itself, Factor.FRESHNESS if self.clock else Factor.ONE),
            "follows the same": Probe(queries.friends.with_values(1 / np.sqrt(fans))),
            "follows the user's": followers,
        }
        return {FRIENDS: followed, FOLLOWERS: {"shared": followers}}


class Interests(FriendSignal):
    """The cosine of both users' interests, also against what is usual for either."""

    name = "interests"

    def applies(self) -> bool:
        return self.scorer.has_interests

    def standing(self, queries: FriendQueries) -> Features:
        friends = queries.friends.with_values(self.accumulator.look_up(queries.alike, queries.friends))
        # The user is the first of the most alike.
        bar = self.accumulator.largest(queries.alike, _BAR_RANK + 1).extremes(np.minimum)
        return {"count": queries.interests.lengths, "bar": bar, "friends": friends.sums() / friends.lengths.clip(1)}

    def scores(self, queries: FriendQueries) -> dict[str, Scores]:
        return {"alike": Scores(queries.alike, queries.nominees, is_feature=False)}

    def probes(self, queries: FriendQueries) -> Probes:
        lengths = self.scorer.matrix.lengths
        own = queries.interests.where(lengths(queries.interests.columns) <= self.scorer.max_shared)
        fans = lengths(own.columns)
        counts = {"shared": Probe(Rows.of_ones(*own[:2])), "allocation": Probe(own.with_values(1 / fans))}
        rare = Probe(own.with_values(own.values / np.sqrt(fans)), Factor.VALUE)
        return {INTERESTS: counts | {"cosine": Probe(own, Factor.VALUE), "rare": rare}}

    def features(self, queries: FriendQueries, candidates: Rows) -> Features:
        found = super().features(queries, candidates)
        for usual in ("bar, own", "bar, their", "friends, own", "friends, their"):
            found[f"over {usual}"] = found["cosine"] / (found[usual] + _LEAST_COSINE)
        return _over_the_best(found, candidates, "cosine", "rare", "over bar, their")


class FriendsInterests(FriendSignal):
    """How alike each user is to the other's friends."""

    name = "friends' interests"

    def applies(self) -> bool:
        return self.scorer.has_interests

    def probes(self, queries: FriendQueries) -> Probes:
        matrix = self.scorer.matrix
        friends = queries.friends.where(matrix.counts(INTERESTS, queries.friends.columns) <= HUB)
        each = matrix.of(INTERESTS, friends.columns)
        tastes = each._replace(offsets=each.offsets[friends.offsets])
        fans = matrix.lengths(tastes.columns)
        tastes = tastes.with_values(tastes.values * (fans <= self.scorer.max_shared) / tastes.spread(friends.lengths))
        rare = Probe(tastes.with_values(tastes.values / np.sqrt(fans)), Factor.VALUE)
        own = {"own": Probe(tastes, Factor.VALUE), "rare": rare}
        return {INTERESTS: own, matrix.toward: {"all theirs": Probe(queries.alike)}}

    def features(self, queries: FriendQueries, candidates: Rows) -> Features:
        found = super().features(queries, candidates)
        found["theirs"] = found["all theirs"] / _degrees(queries, candidates)[1]
        return _over_the_best(found, candidates, "theirs", "rare")


class Profiles(FriendSignal):
    """How close both users' profiles are."""

    name = "profiles"

    def applies(self) -> bool:
        return self.scorer.forest is not None

    def scores(self, queries: FriendQueries) -> dict[str, Scores]:
        assert self.scorer.forest
        nearest = self.scorer.forest.nearest(queries.users, queries.banned(), queries.nominees)
        return {"nearest": Scores(nearest, queries.nominees, is_feature=False)}

    def features(self, queries: FriendQueries, candidates: Rows) -> Features:
        assert self.scorer.forest
        return {"closeness": self.scorer.forest.closeness(queries.users, candidates)}


SIGNALS = (Degrees, MutualFriends, LongerPaths, Recency, Followers, Interests, FriendsInterests, Profiles)
