"""With no header the columns are the user, the item, the rating and the time, unless their values say otherwise."""

from collections.abc import Iterable

from nearkin.formats.columns.asking import ask
from nearkin.formats.columns.columns import Columns
from nearkin.formats.columns.roles import ID_ROLES, Positions, Roles

_LEAST_COUNTED_ROWS = 5


def by_order(columns: Columns, roles: Roles) -> Positions:
    found, seen = {"user": 0, "item": 1}, columns.evidence
    if roles.option is None:
        return found
    later = [at for at in range(2, columns.width) if seen[at].filled]
    rest = list(later)
    if rest and seen[rest[0]].numbers and not (roles.between_users and seen[rest[0]].times):
        found["rating"] = rest.pop(0)
    # Small whole numbers count as times too, if the file has just those four columns.
    may_be_small = len(later) == 2 and not roles.between_users
    if rest and (seen[rest[0]].times or (may_be_small and seen[rest[0]].numbers and not seen[rest[0]].fractions)):
        found["time"] = rest.pop(0)
    if doubt := _doubt_of_ids(columns, roles):
        ask(columns, roles, f"there is no header, and {doubt}", [_by_values(columns, roles)])
    if rest and "time" not in found and not roles.between_users:
        doubt = f"column {rest[0] + 1} is neither the {roles.words['rating']} nor the time"
    elif "rating" in found:
        doubt = _doubt_of_rating(columns, roles, found)
    if doubt:
        ask(columns, roles, f"there is no header, and {doubt}", [_by_values(columns, roles), found])
    return found


def _doubt_of_ids(columns: Columns, roles: Roles) -> str | None:
    first = columns.evidence[0]
    counts_rows = first.counts_rows and len(first.values) >= _LEAST_COUNTED_ROWS
    if counts_rows and columns.width > 2 and not (roles.between_users or columns.repeats(0)):
        return "its first column only counts the rows"
    for at, role in enumerate(ID_ROLES):
        if not columns.evidence[at].ids or (columns.evidence[at].events and columns.width > 2):
            return f"column {at + 1} doesn't look like {roles.words[role]}s"
    return None


def _doubt_of_rating(columns: Columns, roles: Roles, found: Positions) -> str | None:
    """Whether the third column may be something else, most often because all are one place to the right."""
    first, second, third = (columns.evidence[at] for at in (0, 1, found["rating"]))
    if all(value.partition(".")[0].isdecimal() and len(value.partition(".")[0]) > 8 for value in third.filled):
        return f"its third column ({third.filled[0]}, ...) looks like times, not {roles.words['rating']}s"
    if roles.between_users:
        is_shifted = third.shares_values(second) and not first.shares_values(second)
    else:
        is_shifted = "time" in found and not columns.evidence[found["time"]].times
    if first.counts_rows and is_shifted:
        return "its first column only counts the rows"
    if not (first.numbers or third.fractions) and len({*first.values}) <= 8 and len({*third.values}) > 50:
        return "its first column has too few values for users"
    if columns.table.may_be_lists and third.shares_values(second) and not first.repeats:
        return "each line could be a user and its items. If so, save it with one item a line"
    return None


def _by_values(columns: Columns, roles: Roles) -> Positions:
    """The likeliest reading, which is only ever suggested."""
    found, seen, every = Positions(), columns.evidence, range(columns.width)

    def take(role: str, *candidates: Iterable[int]) -> None:
        free = [at for some in candidates for at in some if at not in found.values()]
        if free and role in roles.words:
            found[role] = free[0]

    take("time", (at for at in every if seen[at].dates), (at for at in every[2:] if seen[at].times))
    take("event", (at for at in every if seen[at].events))
    varied = [at for at in every if seen[at].filled and not seen[at].constant and at not in found.values()]
    ids = [at for at in varied if seen[at].ids and not seen[at].events]
    if len(ids) > 2 and (
        seen[ids[0]].counts_rows or (seen[ids[0]].few and not seen[ids[0]].numbers and not seen[ids[2]].few)
    ):
        del ids[0]
    take("user", ids, every)
    take("item", ids, every)
    take("rating", (at for at in varied if seen[at].numbers and at > found.get("item", 0)))
    return found
