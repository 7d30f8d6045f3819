"""How item recommendations are looked up and printed."""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import Any

import pyarrow as pa

from nearkin.errors import InputError
from nearkin.formats.ids import quote_id
from nearkin.formats.matching import parse_id, spellings_of, text_array
from nearkin.formats.writers.text import ranked_lines, rows_of, tabbed_lines
from nearkin.items.strangers import is_stranger, items_for_strangers
from nearkin.items.tables import (
    BOUGHT_TOGETHER,
    ITEMS,
    LIKENED,
    NEIGHBOURS,
    NEWCOMERS,
    POPULAR_ITEMS,
    SHELF_LISTS,
    SIMILAR_ITEMS,
    TITLE,
)
from nearkin.results.result import Result
from nearkin.results.selection import Selected, Selection

_NEIGHBOURS = "item", "neighbour", "similarity"
_LISTS = dict.fromkeys(("recommendations", NEWCOMERS), ("user", "item", "score")) | dict.fromkeys(
    (SIMILAR_ITEMS, NEIGHBOURS, LIKENED), _NEIGHBOURS
)
_OWNERS = {name: columns[0] for name, columns in _LISTS.items()} | {SHELF_LISTS: "user", BOUGHT_TOGETHER: "item"}
_FIGURES = {
    "score": "{:.6g}",
    "similarity": "{:.6g}",
    "share": "{:.1%}",
    "baskets": "{:,} baskets",
    "confidence": "confidence {:.0%}",
    "lift": "lift {:.1f}",
}


def select(result: Result, selection: Selection) -> Selected:
    """The name of the table that ``show`` prints, and the rows of it that were asked for."""
    table = selection.table or ("recommendations" if selection.item is None else "similar_items")
    if selection.user is None and selection.item is None:
        return table, result.batches(table)
    if selection.item is None and selection.user is not None and table == "recommendations":
        return table, [_served(result, selection.user, selection.tell)]
    if selection.item is None and selection.user is not None and table in (SHELF_LISTS, NEWCOMERS):
        return table, [result.look_up(table, "user", selection.user)]
    if selection.user is None and selection.item is not None and _OWNERS.get(table, table) in ("item", ITEMS):
        return table, [result.look_up(table, "item", selection.item)]
    raise InputError("Look up either recommendations or shelves with --user, or a table of items with --item.")


def list_of(result: Result, user: str) -> pa.Table:
    """The list that the run published for the user, which with ``--fallback`` it did for strangers too."""
    if result.manifest.settings["fallback"]:
        return _served(result, user, lambda _: None)
    return result.look_up("recommendations", "user", user)


def newcomers_list(result: Result, user: str) -> pa.Table:
    """It has rows only for a user with a profile and no history."""
    return result.look_up(NEWCOMERS, "user", user) if NEWCOMERS in result.manifest.tables else pa.table({})


def _served(result: Result, user: str, tell: Callable[[str], None]) -> pa.Table:
    """The list that ``nearkin serve`` gives the user."""
    rows = result.look_up("recommendations", "user", user)
    if len(rows) or not is_stranger(result, user):
        return rows
    if len(own := newcomers_list(result, user)):
        tell(f"The user {user!r} has no history, and is served what people with such a profile chose.")
        return own
    tell(f"The result doesn't know the user {user!r}, who is served these popular items.")
    items, known = items_for_strangers(result), parse_id(user, rows.schema.field("user").type)
    return pa.table(
        {
            "user": pa.repeat(user if known is None else known, len(items)),
            "rank": pa.array(range(1, len(items) + 1), rows.schema.field("rank").type),
            "item": items,
            "score": pa.repeat(0.0, len(items)),
            "fallback": pa.repeat(True, len(items)),
        }
    )


def titles_of(result: Result, ids: Iterable[str] | None = None) -> dict[Any, str]:
    """The titles of these items, or of all, each on one line. Empty if the run had no catalogue."""
    if ITEMS not in result.manifest.tables or TITLE not in result.manifest.tables[ITEMS].columns:
        return {}
    columns = ["item", TITLE]
    if ids is None:
        batches = result.batches(ITEMS, columns)
    else:
        wanted = spellings_of(text_array(ids), result.schema(ITEMS).field("item").type)[0]
        batches = result.rows_with(ITEMS, "item", wanted, columns)
    rows = rows_of(batches, columns)
    return {item: " ".join(title.split()) for item, title in rows if title}


def titled(item: Any, titles: dict[Any, str]) -> str:
    """An item's title with its id in brackets, or only the id if it has no title."""
    return f"{titles[item]} [{quote_id(item)}]" if item in titles else quote_id(item)


def titled_lines(result: Result, table: str, batches: Iterable[pa.Table]) -> Iterator[str]:
    """The rows for people to read: a line an item, under a heading for each list. With no titles, ``text_lines``."""
    titles = titles_of(result) if table in (*_OWNERS, POPULAR_ITEMS) else {}
    if not titles:
        yield from text_lines(table, batches)
        return

    def heading(row: dict[str, Any]) -> str:
        if "user" in row:
            return f"User {quote_id(row['user'])}" + "".join(f", {row[n]}" for n in ("shelf", "arm") if n in row)
        return titled(row["item"], titles) if "neighbour" in row else "Popular items"

    rows = (row for batch in batches for some in batch.to_batches(1000) for row in some.to_pylist())
    for owner, entries in groupby(rows, heading):
        yield owner
        for row in entries:
            figures = ", ".join(form.format(row[name]) for name, form in _FIGURES.items() if name in row)
            name = titled(row.get("neighbour", row["item"]), titles)
            yield f"{row['rank']:>4}. {name:<48} {'popular' if row.get('fallback') else figures}"


def text_lines(table: str, batches: Iterable[pa.Table]) -> Iterator[str]:
    """The rows with ids only: a line a list for ranked tables, and otherwise a line a row, between tabs."""
    if table in _LISTS:
        return ranked_lines(batches, *_LISTS[table])
    return (line for batch in batches for line in tabbed_lines([batch], batch.column_names))
