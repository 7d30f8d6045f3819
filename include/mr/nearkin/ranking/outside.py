"""Loads the signals that ``--signal MODULE:CLASS`` names."""

from collections.abc import Sequence
from pkgutil import resolve_name
from typing import Any, TypeVar

from nearkin.errors import InputError
from nearkin.ranking.signal import Signal

Kind = TypeVar("Kind", bound=Signal[Any])


def with_outside(own: Sequence[type[Kind]], names: Sequence[str], base: type[Kind]) -> list[type[Kind]]:
    """Nearkin's ``own`` signals, then the named ones. It imports their modules, so only an operator may name them."""
    kinds = list(own)
    for name in names:
        try:
            kind = resolve_name(name)
        except (ImportError, AttributeError, SyntaxError) as error:
            raise InputError(f"Can't load the signal {name}: {error}.") from error
        if not (isinstance(kind, type) and issubclass(kind, base)):
            raise InputError(f"The signal {name} must be a subclass of nearkin.signals.{base.__name__}.")
        title, phrases = getattr(kind, "name", None), getattr(kind, "phrases", None)
        if not (title and isinstance(title, str) and phrases and isinstance(phrases, tuple | list)) or ":" in title:
            raise InputError(f"The signal {name} needs a name with no colon, and a tuple of one or more phrases.")
        if title in {"base", "boost", *(other.name for other in kinds)}:
            raise InputError(f"The signal {name} is named {title!r}, as another is. Give it a name of its own.")
        kinds.append(kind)
    return kinds
