"""What exports write in place of an id, so that all guests, or all rows with no item, don't pass for one."""

from collections import Counter, defaultdict

from nearkin.formats.columns.columns import Columns
from nearkin.formats.columns.roles import USER, Positions, Roles

_NO_ITEM = frozenset(["NULL", "\\N", "#N/A", "(not set)"])
"""Few, since a title may be any word."""
_NOBODY = _NO_ITEM | {"null", "NA", "N/A", "<NA>", "NaN", "nan", "None", "undefined"}
_GUEST = _NOBODY | {form for word in ("guest", "anonymous") for form in (word, word.title(), word.upper())}
_NUMBERS = ("0", "-1")


def blanks_of(columns: Columns, roles: Roles, positions: Positions) -> dict[int, frozenset[str]]:
    """For each column of ids, the values that stand for none."""
    if roles.between_users:
        return {positions[role]: _NO_ITEM for role in ("user", "item")}
    blanks = {"user": _GUEST | _numbers_of_guests(columns, positions), "item": _NO_ITEM, "basket": _NOBODY}
    return {positions[role]: values for role, values in blanks.items() if role in positions}


def _numbers_of_guests(columns: Columns, positions: Positions) -> set[str]:
    """A user 0 may be real. It is many people if it alone has several addresses, or has far the most baskets."""
    at, basket = positions["user"], positions.get("basket")
    numbers = set(_NUMBERS).intersection(columns.evidence[at].keys)
    witnesses = [
        other
        for other, name in enumerate(columns.names)
        if other not in positions.values() and (USER.strength(name) or columns.evidence[other].emails)
    ]
    found = set[str]()
    for other in [*witnesses[:2], *([] if basket is None else [basket])] if numbers else ():
        values = defaultdict(set)
        for user, value in zip(columns.further(at).keys, columns.further(other).values, strict=False):
            if user and value:
                values[user].add(value)
        counts = Counter({user: len(some) for user, some in values.items()})
        busiest = max((count for user, count in counts.items() if user not in _NUMBERS), default=1)
        least = (4 if other == basket else 2) * busiest
        found |= {form for number in numbers if counts[number] >= least for form in (number, f"{number}.0")}
    return found
