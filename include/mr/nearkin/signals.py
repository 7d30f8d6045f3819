"""All that a signal from outside the package needs. docs/signals.md describes how to write one."""

from nearkin.friends.ranker.signal import FriendQueries, FriendSignal
from nearkin.items.model.queries import Queries, Traits
from nearkin.items.signals.signal import ItemSignal, Tables, Training
from nearkin.kernels.numbering import ABSENT
from nearkin.kernels.sparse import Rows
from nearkin.ranking.signal import Reasons, Scores

__all__ = [
    "ABSENT",
    "FriendQueries",
    "FriendSignal",
    "ItemSignal",
    "Queries",
    "Reasons",
    "Rows",
    "Scores",
    "Tables",
    "Training",
    "Traits",
]
