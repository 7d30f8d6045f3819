"""Notices lists that are little more than the bestsellers."""

from nearkin.arrays import Array

_PER_PLACE = 3
_MOST_SHARE = 2 / 3
# In a small catalogue most of what can be listed is a bestseller.
_LEAST_CATALOGUE = 5


def among(order: Array, top: int) -> Array:
    """The items that count as bestsellers: a few more than a list holds, because users already have some."""
    return order[: _PER_PLACE * top]


def notice(among_them: int, listed: int, top: int, item_count: int, *, tuned: bool) -> str | None:
    """A warning if most of the ``listed`` entries are bestsellers, as ``among_them`` are. Otherwise None."""
    count = _PER_PLACE * top
    if not listed or item_count < _LEAST_CATALOGUE * count or among_them < _MOST_SHARE * listed:
        return None
    advice = (
        "--similarity auto found that they predict this data best."
        if tuned
        else "Try --similarity auto, which looks for a more personal model."
    )
    return (
        f"These lists are little more than the bestsellers: {among_them / listed:.0%} of their entries are the "
        f"{count:,} most popular of {item_count:,} items. {advice}"
    )
