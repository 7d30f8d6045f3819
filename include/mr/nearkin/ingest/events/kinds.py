"""What each kind of event means: how much it weighs, and whether it is the goal, which lists are to predict."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from shlex import quote
from typing import Any, Self

import numpy as np

from nearkin.arrays import Array
from nearkin.errors import InputError

RETURN = "return"
"""The kind of event that ``--returns`` adds: the user has given all of the item back."""
_PURCHASE = 5.0
_USUAL_WEIGHTS = {
    r"(item|product|page|detail)?(view(ed|s)?|click(ed|s)?|pv|detail|select)(item|product|content)?": 1.0,
    r"(product)?(add(ed)?)?(to)?(wishlist|fav(ou?rite)?)": 2.0,
    r"(add(ed)?)?(to)?(cart|basket|bag)|productadded|(begin|initiate)?checkout(started)?": 3.0,
    r"purchased?|buy|bought|order(ed)?(completed|placed|product)?|transaction|sale": _PURCHASE,
}
"""By a name's letters alone."""
_TAKES_BACK = re.compile(r"refund|return|cancel|remove|delete|dislike|unlike|hide|skip|down")


@dataclass(frozen=True)
class EventKinds:
    """The kinds that an input has. A row's event is a position among them."""

    names: tuple[str, ...] = ()
    """In lower case and in order. Empty if the input has no column of events."""
    weights: tuple[float, ...] = ()
    goals: tuple[str, ...] = ()
    """Only these make an item one that its user has. The others are evidence, or with a negative weight a rejection."""
    returns: tuple[str, ...] = ()
    """With ``--returns``: the last of the names. It is a rejection that also undoes the purchases before it."""

    @classmethod
    def of(cls, saved: Mapping[str, Sequence[Any]]) -> Self:
        """From its fields as JSON."""
        return cls(**{name: tuple(values) for name, values in saved.items()})

    @classmethod
    def settle(cls, names: Sequence[str], weights: Mapping[str, float] | None, goals: Sequence[str]) -> Self:
        """From the kinds that were found, ``--events`` and ``--goal``. By default the heaviest kinds are the goal."""
        if goals and not set(goals) & set(names):
            found = f"Its events are {', '.join(names)}." if names else "Name the column with event= in --columns."
            raise InputError(f"No row of the input has the event {' or '.join(goals)}, which --goal names. {found}")
        weighed = [weights[name] for name in names] if weights else _usual_weights(names, goals)
        heaviest = [name for name, weight in zip(names, weighed, strict=True) if weight == max(weighed)]
        return cls(tuple(names), tuple(weighed), tuple(name for name in names if name in (goals or heaviest)))

    def with_returns(self) -> Self:
        """With the kind that ``--returns`` adds. The rows of an input with no events are then purchases."""
        if RETURN in self.names:
            raise InputError(f"Some rows with the event {RETURN} don't pass --returns. Leave it out of --events.")
        names, weights = self.names or ("purchase",), self.weights or (1.0,)
        return type(self)((*names, RETURN), (*weights, -1.0), self.goals or names, (RETURN,))

    @property
    def is_return(self) -> Array:
        """For each kind."""
        return np.array([name in self.returns for name in self.names] or [False])

    @property
    def is_goal(self) -> Array:
        """For each kind. Input with no events has the one kind 0, which is the goal."""
        return np.array([name in self.goals for name in self.names] or [True])

    @property
    def is_evidence(self) -> Array:
        """For each kind: whether it leaves its item one that may be offered."""
        evidence: Array = ~self.is_goal & (np.array(self.weights or [1.0]) >= 0)
        return evidence

    @property
    def has_rejections(self) -> bool:
        return min(self.weights, default=0) < 0

    @property
    def marks(self) -> Array:
        """For each kind, what ``merge_repeats`` needs. A rejection stands as high as the heaviest kind.

        A return has the greatest mark, and no other kind has that one.
        """
        weights = np.array(self.weights or [1.0])
        strengths = np.unique(np.where(weights < 0, weights.max(), weights), return_inverse=True)[1]
        marks: Array = (2 * (strengths + self.is_return) + self.is_goal).astype(np.uint16)
        return marks


NO_EVENTS = EventKinds()


def _usual_weights(names: Sequence[str], goals: Sequence[str]) -> list[float]:
    """Without ``--events``: for one kind alone, for views alone, and for views and carts beside purchases."""
    usual = {name: _PURCHASE if name in goals else _usual_weight(name, 1.0 if goals else None) for name in names}
    weights = [weight for weight in usual.values() if weight is not None]
    if len(names) < 2 or (len(weights) == len(names) and len(set(weights)) == 1):
        return [1.0] * len(names)
    if len(weights) == len(names) and _PURCHASE in weights:
        return weights
    kept = [name for name in names if name and not _TAKES_BACK.search(name)] or names
    offer = ",".join(f"{name}={usual[name] or 1:g}" for name in kept)
    raise InputError(
        f"The input has the events {', '.join(name or repr(name) for name in names)}, and it isn't plain which of them "
        f"are wanted. Weigh them, as with --events {quote(offer)}: lists predict the heaviest, and an event that isn't "
        "named is left out."
    )


def _usual_weight(name: str, otherwise: float | None) -> float | None:
    letters = re.sub("[^a-z]", "", name)
    found = (weight for pattern, weight in _USUAL_WEIGHTS.items() if re.fullmatch(pattern, letters))
    return None if _TAKES_BACK.search(name) else next(found, otherwise)
