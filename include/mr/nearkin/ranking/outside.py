"""Loads the signals that ``--signal MODULE:CLASS`` names."""

from collections.abc import Sequence
from pkgutil import resolve_name
from typing import Any, TypeVar

import numpy as np

from nearkin.arrays import Array
from nearkin.errors import InputError
from nearkin.kernels.sparse import Rows
from nearkin.ranking.signal import Scores, Signal

Kind = TypeVar("Kind", bound=Signal[Any])


def with_outside(own: Sequence[type[Kind]], names: Sequence[str], base: type[Kind]) -> list[type[Kind]]:
    """Nearkin's ``own`` signals, then the named ones. It imports their modules, so only an operator may name them."""
    kinds = list(own)
    for name in names:
        try:
            kind = resolve_name(name)
        except (ImportError, AttributeError, SyntaxError) as error:
            remedy = " Install it, or add its folder to PYTHONPATH." if isinstance(error, ModuleNotFoundError) else ""
            raise InputError(f"Can't load the signal {name}: {error}.{remedy}") from error
        if not (isinstance(kind, type) and issubclass(kind, base)):
            raise InputError(f"The signal {name} must be a subclass of nearkin.signals.{base.__name__}.")
        title, phrases = getattr(kind, "name", None), getattr(kind, "phrases", None)
        if not (title and isinstance(title, str) and phrases and isinstance(phrases, tuple | list)) or ":" in title:
            raise InputError(f"The signal {name} needs a name with no colon, and a tuple of one or more phrases.")
        if title in {"base", "boost", *(other.name for other in kinds)}:
            raise InputError(f"The signal {name} is named {title!r}, as another is. Give it a name of its own.")
        kinds.append(_checked(kind, name))
    return kinds


def _checked(kind: type[Kind], name: str) -> type[Kind]:
    """The same signal, with its answers checked: a kernel would read past the end of an array that doesn't fit."""

    def require(holds: Any, what: str) -> None:
        if not holds:
            raise InputError(f"The signal {name} must give {what}.")

    def scores(self: Any, queries: Any) -> dict[str, Scores]:
        found = kind.scores(self, queries)
        for (offsets, columns, values), *_ in found.values():
            fits = len(offsets) == queries.count + 1 and offsets[0] == 0 and offsets[-1] == len(columns) == len(values)
            require(fits and (np.diff(offsets) >= 0).all(), "scores with a row for each query")
            require(((columns >= 0) & (columns < self.accumulator.width)).all(), "scores only for numbers that exist")
            require(np.isfinite(values).all(), "finite scores")
        return found

    def features(self: Any, queries: Any, candidates: Rows) -> dict[str, Array]:
        found = kind.features(self, queries, candidates)
        for values in found.values():
            require(np.shape(values) == candidates.columns.shape, "each feature a value for each candidate")
            require(np.isfinite(values).all(), "finite features")
        return found

    return type(kind.__name__, (kind,), {"scores": scores, "features": features})
