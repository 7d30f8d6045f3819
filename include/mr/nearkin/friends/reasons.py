"""Why each friend is suggested, in words."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from nearkin.arrays import Array, to_arrow
from nearkin.formats.matching import text_array
from nearkin.friends.matrix import FRIENDS, INTERESTS
from nearkin.friends.overlaps import Probe
from nearkin.friends.ranker.signal import FriendQueries, FriendSignal
from nearkin.friends.scoring import Scorer
from nearkin.friends.settings import Weights
from nearkin.kernels.numbering import ABSENT, named, number
from nearkin.kernels.sparse import Rows
from nearkin.units import counted

_UNRELATED, _NEAR, _SAME_GROUP, _SAME = range(4)
_ALONE = ("", "similar profile", "similar profile, same group", "same profile")
# Beside friends or interests, a profile may be far off and still add to the score.
_BESIDE = ("", "", "same group", "same profile")


def reasons(scorer: Scorer, weights: Weights, listed_for: Array, lists: Rows) -> pa.Array:
    """A reason for each entry of the lists: counts of what both users share, but never who the mutual friends are."""
    matrix, users, others = scorer.matrix, lists.spread(listed_for), lists.columns
    follows, mutual, shared, likeness = np.zeros((4, len(users)), np.int64)

    def in_common(own: Rows, kind: int) -> Array:
        return np.asarray(scorer.overlaps.sums(kind, lists, [Probe(Rows.of_ones(*own[:2]))])[0], np.int64)

    if weights.followers:
        follows = in_common(Rows.of_ones(np.arange(lists.height + 1), listed_for), FRIENDS)
    if weights.links:
        mutual = in_common(matrix.of(FRIENDS, listed_for), matrix.toward)
    if weights.interests:
        shared = in_common(matrix.of(INTERESTS, listed_for), INTERESTS)
    if weights.profiles and scorer.forest:
        profiles = scorer.forest.profiles
        own, theirs = profiles.profile_of[users], profiles.profile_of[others]
        same_group = scorer.forest.grouped and np.equal(*profiles.groups.take([own, theirs], mode="clip"))
        likeness = np.where(own == theirs, _SAME, _NEAR + same_group) * ((own != ABSENT) & (theirs != ABSENT))
    shape = 2, mutual.max(initial=0) + 1, shared.max(initial=0) + 1, len(_ALONE)
    distinct, codes = number(to_arrow(np.ravel_multi_index((follows, mutual, shared, likeness), shape)))
    texts = (_reason(matrix.directed, *map(int, np.unravel_index(key, shape))) for key in distinct.to_pylist())
    return named(codes, text_array(texts))


def with_phrases(counts: pa.Array, signals: Sequence[FriendSignal], queries: FriendQueries, lists: Rows) -> pa.Array:
    """The ``reasons``, each followed by the phrases that signals from outside give its entry.

    A signal's first phrase holds for anybody, so it is given only where there is nothing else to say.
    """
    said = [
        np.array(["", *signal.phrases[1:]], object)[signal.reasons(queries, lists).phrases.astype(np.int64)]
        for signal in signals
    ]
    otherwise = ", ".join(signal.phrases[0] for signal in signals)
    entries = zip(counts.to_pylist(), *said, strict=True)
    distinct, codes = number(text_array(", ".join(filter(None, parts)) or otherwise for parts in entries))
    return named(codes, distinct)


def _reason(directed: bool, follows: int, mutual: int, shared: int, likeness: int) -> str:
    """One reason in words, from the counts and the kind of likeness between the profiles."""
    followed = f"followed by {mutual:,} {'person' if mutual == 1 else 'people'} you follow"
    facts = {
        "follows you": follows,
        followed if directed else counted(mutual, "mutual friend"): mutual,
        counted(shared, "shared interest"): shared,
    }
    true = [text for text, count in facts.items() if count]
    return ", ".join(filter(None, [*true, (_BESIDE if true else _ALONE)[likeness]]))
