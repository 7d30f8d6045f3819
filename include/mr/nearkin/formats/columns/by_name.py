"""Finds each role's column under a header.

A role goes to the column whose name speaks most strongly for it, among those whose values fit. A user or an item that
no name speaks for is sought among the columns left. Where two readings remain, the user is asked.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection
from itertools import chain, combinations, islice, product

from nearkin.errors import InputError
from nearkin.formats.columns.asking import ask
from nearkin.formats.columns.columns import Columns, listed
from nearkin.formats.columns.evidence import RATING_EVENT, Evidence
from nearkin.formats.columns.lists import hold_json, is_plural, separator_of_ids
from nearkin.formats.columns.roles import (
    CERTAIN,
    HINTED,
    ID_ROLES,
    LIKELY,
    Positions,
    Roles,
    is_amount,
    is_event_value,
    is_id,
    is_index,
    is_label,
    letters_of,
)

_MOST_CANDIDATES = 12


def by_name(columns: Columns, roles: Roles, same_in_all_files: Collection[str]) -> Positions:
    """A folder's column that is the same in all files is no time: it names the day of a run, not of a row."""
    found, ties, arrays = Positions(), dict[str, list[int]](), columns.table.arrays
    for role in roles.words:
        taken = {
            *found.values(),
            *(at for at, name in enumerate(columns.names) if role == "time" and name in same_in_all_files),
            *(at for at in arrays if role not in ID_ROLES and arrays[at] != arrays.get(found.get("item", -1))),
        }
        best = _strongest(columns, roles, role, [at for at in range(len(columns.names)) if at not in taken])
        # An event or a basket changes no score by itself, so a doubtful one is only left out.
        if len(best) == 1 or (best and role not in ("event", "basket")):
            found[role] = best[0]
            ties |= {role: best} if len(best) > 1 else {}
    _refuse_columns_of_items(columns, roles, found)
    missing = [role for role in ID_ROLES if role not in found]
    completed = _completions(columns, roles, found, missing) if missing else [found]
    if "item" in missing and not (len(completed) == 1 and columns.repeats(completed[0]["user"])):
        _refuse_matrix(columns, roles)
    if not completed:
        ask(columns, roles, f"no column looks like the {' and the '.join(roles.words[role] for role in missing)}", [])
    choices = islice(product(*ties.values()), _MOST_CANDIDATES)
    readings = [one | dict(zip(ties, chosen, strict=True)) for chosen in choices for one in completed]
    if len(readings) > 1:
        doubts = {role: dict.fromkeys(one[role] for one in readings) for role in (*missing, *ties)}
        could_be = (
            f"the {roles.words[role]} could be {' or '.join(map(columns.label, some))}"
            for role, some in doubts.items()
            if len(some) > 1
        )
        ask(columns, roles, ", and ".join(could_be), readings)
    (reading,) = readings
    if hold_json(columns.evidence[reading["item"]].values):
        raise InputError(
            f"{columns.table.file}: the items in {columns.label(reading['item'])} are JSON inside a cell. Save it "
            "as JSON Lines, or with a row for each item."
        )
    is_by_elimination = "item" in missing and columns.width > 2 and roles.option and not roles.between_users
    if is_by_elimination and len(columns.evidence[item := reading["item"]].values) > 2 and not columns.repeats(item):
        ask(columns, roles, f"only {columns.label(item)} could be the item, but none of its values repeats", readings)
    if "basket" in roles.words.keys() - reading and (basket := _unnamed_basket(columns, reading)) is not None:
        reading["basket"] = basket
    if "event" in reading and "rating" not in reading:
        reading |= _value_of_ratings(columns, roles, reading)
    return reading


def _strongest(columns: Columns, roles: Roles, role: str, free: list[int]) -> list[int]:
    """The columns with the strongest claim, among those that have values. Of items they must vary, if any does."""
    claims = {at: claim for at in free if (claim := _claim(columns, roles, role, at))}
    ranked = [[at for at in claims if claims[at] == one] for one in sorted({*claims.values()}, reverse=True)]
    filled = (list(filter(columns.has_values, some)) for some in ranked)
    if not (best := next(filter(None, filled), [])):
        return []
    if role == "item" and len(claims) > 1 and not roles.between_users:
        varied = ([at for at in some if not columns.is_constant(at)] for some in chain([best], filled))
        best = next(filter(None, varied), best)
    if role not in ID_ROLES:
        return [at for at in best if letters_of(columns.names[at]) == roles.words[role]] or best
    strongest = claims[best[0]]
    if roles.between_users:
        # Both ends of a link may be named like a user, as in left_user_id and right_user_id.
        return best if strongest >= LIKELY else []
    if len(best) == 1 and (strongest == CERTAIN or _has_lists(columns, roles)):
        return best
    # A row's or a line's own number, such as order_item_id, may look like a name for the role.
    best = list(filter(columns.repeats, best)) or (best if strongest == CERTAIN else [])
    return [at for at in best if role == "user" or not columns.evidence[at].counts_lines] or best


def _has_lists(columns: Columns, roles: Roles) -> bool:
    """Whether a row is a whole order, so that no user and no cell need repeat."""
    return any(roles.names["item"].strength(name) and _lists(columns, at) for at, name in enumerate(columns.names))


def _lists(columns: Columns, at: int) -> bool:
    return at in columns.table.arrays or bool(separator_of_ids(columns.names[at], {*columns.evidence[at].filled}))


def _claim(columns: Columns, roles: Roles, role: str, at: int) -> float:
    """The strength of the name, if the values agree. Dates and well-known events need no name."""
    name, seen = columns.names[at], columns.evidence[at]
    named = roles.names[role].strength(name)
    if role == "time":
        is_filled = 3 * len(seen.filled) > 2 * len(seen.values) or named >= LIKELY
        if is_filled and (seen.dates or (named and seen.times)) and not roles.names[role].rules_out(name):
            # A folder's date is coarser than any time in the file.
            return max(named, HINTED) if at < columns.width else HINTED / 2
        # Values that may be no times are then bad rows, and not dropped in silence.
        return HINTED / 4 if named == CERTAIN or letters_of(name) == "date" else 0
    if role == "event":
        return max(named, HINTED * seen.events) if seen.few else 0
    if role == "item" and named and _lists(columns, at):
        return named
    # Under a name such as "items", numbers count them.
    counts = named == HINTED and seen.numbers and is_plural(name)
    fits = named and (seen.numbers if role == "rating" else (seen.ids or is_id(name)) and not counts)
    return named if named == CERTAIN or fits else 0


def _completions(columns: Columns, roles: Roles, found: Positions, missing: list[str]) -> list[Positions]:
    """The ways to fill the missing roles, in order, from the columns that could be ids. The likeliest come first."""
    names, seen = columns.names, columns.evidence
    # With no column of users, the visit or the order may stand in.
    taken = [at for role, at in found.items() if role != "event" and (role != "basket" or "user" not in missing)]
    pool = [at for at in range(columns.width) if at not in taken and not (is_index(names[at]) or is_amount(names[at]))]
    # A second name of the role that is filled, such as item_name beside item_id, isn't the other role.
    filled = [roles.names[role] for role in ID_ROLES if role in found and not roles.between_users]
    pool = [at for at in pool if not any(one.strength(names[at]) for one in filled)]
    pool = [at for at in pool if (seen[at].ids or is_id(names[at])) and not (columns.width > 2 and is_label(names[at]))]
    if missing == ["user"]:
        pool = sorted((at for at in pool if at not in columns.table.arrays), key=lambda at: not seen[at].emails)
    elif missing == ["item"] and columns.width > 2 and not roles.between_users:
        pool = [at for at in pool if not seen[at].emails]
        pool = [
            at for at in pool if not (columns.is_constant(at) or (_is_row_id(names[at]) and not columns.repeats(at)))
        ]
    pool = list(islice(filter(columns.has_values, pool), _MOST_CANDIDATES))
    doubts: list[Callable[[int], bool]] = [
        lambda at: at == found.get("event"),
        lambda at: _is_row_id(names[at]),
        lambda at: not (roles.between_users or _has_lists(columns, roles) or columns.repeats(at)),
        lambda at: not roles.between_users and columns.is_constant(at),
        lambda at: at == found.get("basket") and seen[pool[0]].emails,
    ]
    for is_doubted in doubts:
        if len(pool) > len(missing) and len(rest := [at for at in pool if not is_doubted(at)]) >= len(missing):
            pool = rest
    readings = [
        {role: at for role, at in found.items() if at not in ids} | dict(zip(missing, ids, strict=True))
        for ids in combinations(pool, len(missing))
    ]
    if roles.between_users:
        linked = [one for one in readings if seen[one["user"]].shares_values(seen[one["item"]])]
        return linked if len(linked) == 1 else readings
    return readings


def _is_row_id(name: str) -> bool:
    return letters_of(name) in ("id", "row", "rowid")


def _value_of_ratings(columns: Columns, roles: Roles, found: Positions) -> Positions:
    """The column of events' values is the rating, if an event such as ``rate`` has one."""
    named = [at for at, name in enumerate(columns.names) if is_event_value(name) and at not in found.values()]
    events = columns.further(found["event"]).values if named else []
    rating = {name for name in set(events) if re.search(RATING_EVENT, name.lower())}
    filled = [
        at
        for at in (named if rating else ())
        if Evidence(
            [value for name, value in zip(events, columns.further(at).values, strict=False) if name in rating]
        ).numbers
    ]
    if len(filled) > 1:
        doubt = f"the rating could be {' or '.join(map(columns.label, filled))}"
        ask(columns, roles, doubt, [found | {"rating": at} for at in filled])
    return {"rating": filled[0]} if filled else {}


def _unnamed_basket(columns: Columns, found: Positions) -> int | None:
    """A first column of codes that repeat, each with one user and one time, as the numbers of orders do."""
    first = columns.evidence[0]
    if 0 in found.values() or "time" not in found or not (first.ids and first.repeats) or columns.table.arrays:
        return None
    if first.emails or is_index(columns.names[0]) or not all(re.search(r"\d", value) for value in first.filled):
        return None
    for look in (columns.evidence.__getitem__, columns.further):
        owners = defaultdict(set)
        for code, *owner in zip(*(look(at).values for at in (0, found["user"], found["time"])), strict=False):
            owners[code].add(tuple(owner))
        if any(len(some) > 1 for code, some in owners.items() if code):
            return None
    return 0


def _refuse_columns_of_items(columns: Columns, roles: Roles, found: Positions) -> None:
    """Such as ``item_1`` and ``item_2``. Two codes of one item, such as ``isbn10`` and ``isbn13``, are no such."""
    numbered, seen = defaultdict(list), columns.evidence
    for at, name in enumerate(columns.names if roles.option and not roles.between_users else ()):
        if seen[at].filled and roles.names["item"].strength(stem := re.sub(r"\d+", " ", name)) > HINTED:
            numbered[letters_of(stem)].append(at)
    for some in (some for some in numbered.values() if len(some) > 1 and found.get("item", some[0]) in some):
        first, second, last = (seen[at] for at in (*some[:2], some[-1]))
        if len(last.filled) < len(first.filled) or (first != second and first.shares_values(second)):
            raise InputError(
                f"{columns.table.file} has items in several columns: {listed([columns.names[at] for at in some], 4)}. "
                "Export it with a row for each item of an order."
            )


def _refuse_matrix(columns: Columns, roles: Roles) -> None:
    first, *cells = columns.evidence[: columns.width]
    are_numbers = len(cells) > 2 and all(seen.numbers or not seen.filled for seen in cells)
    if roles.option and not roles.between_users and are_numbers and len(first.values) > 1 and not columns.repeats(0):
        raise InputError(
            f"{columns.table.file} looks like a matrix, with a row for each user and a column for each item. Save it "
            f"with a row for each value, as pandas' melt does. If it is no matrix, name its columns with "
            f"{roles.option}. Its first rows are:\n{columns.preview()}"
        )
