"""Decides which columns of each table play which role: as the user chose, or else as the table shows."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from nearkin.errors import InputError
from nearkin.formats.columns.asking import ask
from nearkin.formats.columns.by_name import by_name
from nearkin.formats.columns.by_order import by_order
from nearkin.formats.columns.columns import Columns, Listed, listed
from nearkin.formats.columns.guests import blanks_of
from nearkin.formats.columns.lists import may_list_ids, separator_of_ids
from nearkin.formats.columns.ratings import Choices, RatingsFile
from nearkin.formats.columns.roles import CERTAIN, Positions, Roles
from nearkin.formats.conditions import Condition
from nearkin.formats.table import InputTable

_QUANTITY = re.compile(r"quantity|qty|^units$", re.IGNORECASE)


def open_ratings(
    tables: Iterable[InputTable], choices: Choices, same_in_all_files: Collection[str] = ()
) -> Iterator[RatingsFile]:
    """Those that have rows. Tables that start alike are read as the first of them is, so give the largest first."""
    roles, chosen, models = choices.roles, choices.columns or {}, dict[tuple[str, ...], tuple[Positions, Columns]]()
    date_layouts: dict[tuple[str, ...], str] = {}
    for columns in _with_rows(tables, choices):
        table = columns.table
        if len(names := tuple(columns.names)) < 2:
            raise InputError(
                f"{table.file} has one column, starting with {table.first_rows[0][0][:60]!r}. A row needs a user and "
                f"{'another' if roles.between_users else 'an item'}. Name what separates them with --delimiter."
            )
        if names not in models:
            positions = _chosen(columns, roles, chosen) if chosen else _guessed(columns, roles, same_in_all_files)
            listing, blanks = _listed(columns, choices, positions), blanks_of(columns, roles, positions)
            models[names] = positions, replace(columns, listed=listing, blanks=blanks)
        if names in date_layouts and not table.notation.time_format:
            # The first days of a month don't show whether the day comes first.
            table = replace(table, notation=replace(table.notation, time_format=date_layouts[names]))
        positions, model = models[names]
        is_array = positions["item"] in table.arrays
        listing = Listed(positions["item"], None) if is_array else model.listed
        columns = replace(columns, table=table, listed=listing, blanks=model.blanks)
        if choices.weights and "event" not in positions:
            raise InputError(
                f"--events needs a column of events, and none was found in {table.file}. Name it with event= in "
                f"--columns. Its first rows are:\n{columns.preview()}"
            )
        if choices.keeps_first_row and not table.has_names:
            is_header = all(roles.names[role].strength(names[at]) == CERTAIN for role, at in positions.items())
            columns = replace(columns, header=is_header)
        conditions = [(columns.find(one.column, choices.where_option), one) for one in choices.where]
        returns = [(columns.find(one.column, "--returns"), one) for one in choices.returns or ()]
        factors, quantity = _factors(columns, choices), _quantity(columns, choices, positions, returns)
        file = RatingsFile(columns, positions, choices, conditions, factors, returns, quantity).settled()
        if "time" in positions and (layouts := file.times.layouts):
            date_layouts.setdefault(names, layouts[0])
        yield file


def _with_rows(tables: Iterable[InputTable], choices: Choices) -> Iterator[Columns]:
    headers, bare_widths = set[tuple[str, ...]](), set[int]()
    for table in tables:
        first = tuple(table.first_rows[0])
        header = "yes" if first in headers else choices.header
        columns = Columns.of(table, header, (choices.columns or {}).values(), choices.roles.names.values())
        if columns is None:
            if not (choices.keeps_first_row or len(first) in (1, *bare_widths)):
                raise InputError(
                    f"{table.file} starts with {listed(first)}, which could be a header or a row. Say which:\n"
                    "  --header yes\n  --header no"
                )
            columns = Columns(table, header=False)
        if columns.header:
            headers.add(first)
        else:
            bare_widths.add(len(first))
        if len(first) == 1 or columns.has_rows or (choices.keeps_first_row and not table.has_names):
            yield columns


def _listed(columns: Columns, choices: Choices, positions: Positions) -> Listed | None:
    """The column of items, if its cells are text that lists several."""
    roles, at = choices.roles, positions["item"]
    if roles.between_users or not (roles.option and choices.splits_lists) or at in columns.table.arrays:
        return None
    cells = set(columns.evidence[at].values) - {""}
    if separator := separator_of_ids(columns.names[at], cells):
        return Listed(at, separator)
    if not choices.columns and may_list_ids(cells):
        doubt = f"{columns.label(at)} may hold several items a cell. If it does, save it with a row for each"
        ask(columns, roles, doubt, [{role: at for role, at in positions.items() if role != "clock"}])
    return None


def _factors(columns: Columns, choices: Choices) -> list[int]:
    factors, arrays = [columns.find(name, "--value") for name in choices.value], columns.table.arrays
    if factors and columns.listed and arrays.get(columns.listed.position, "") not in map(arrays.get, factors):
        raise InputError(
            f"A row of {columns.table.file} may list several items, and --value would count its whole value for each. "
            "Name a value that each item has, or save the file with a row an item."
        )
    return factors


def _quantity(
    columns: Columns, choices: Choices, positions: Positions, returns: Sequence[tuple[int, Condition]]
) -> int | None:
    """The column that ``--returns`` wants below 0. Without that option, one whose negative values would suggest it."""
    if choices.returns is None or returns:
        tests = ((at, one) for at, one in returns if one.kind == "number" and one.function.startswith("less"))
        return next((at for at, one in tests if float(one.value) <= 0), None)
    arrays = columns.table.arrays
    named = (at for at, name in enumerate(columns.names) if _QUANTITY.search(name))
    return next((at for at in named if arrays.get(at) in (None, arrays.get(positions["item"]))), None)


def _chosen(columns: Columns, roles: Roles, chosen: Mapping[str, str]) -> Positions:
    positions = {
        role: columns.find(chosen[word], str(roles.option)) for role, word in roles.words.items() if word in chosen
    }
    if len(set(positions.values())) < len(positions):
        raise InputError(f"{columns.table.file}: one column would play two roles. Give each its own in {roles.option}.")
    return positions


def _guessed(columns: Columns, roles: Roles, same_in_all_files: Collection[str]) -> Positions:
    found = by_name(columns, roles, same_in_all_files) if columns.header else by_order(columns, roles)
    positions = {role: found[role] for role in roles.words if role in found}
    clocks = [at for at, seen in enumerate(columns.evidence) if at not in found.values() and seen.clocks]
    if "time" in found and len(clocks) == 1:
        days = columns.evidence[found["time"]]
        if days.dates and not any(":" in value for value in days.values):
            positions["clock"] = clocks[0]
    return positions
