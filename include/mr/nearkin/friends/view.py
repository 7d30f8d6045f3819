"""How friend lists are looked up and printed. The result's other tables are those of groups."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from nearkin.formats.ids import quote_id
from nearkin.formats.writers.text import rows_of
from nearkin.groups import view as groups_view
from nearkin.results.result import Result
from nearkin.results.selection import Selected, Selection


def select(result: Result, selection: Selection) -> Selected:
    """The name of the table that ``show`` prints, and the rows of it that were asked for."""
    if selection.table not in (None, "friends") or selection.item is not None:
        return groups_view.select(result, selection)
    user = selection.user
    return "friends", result.batches("friends") if user is None else [result.look_up("friends", "user", user)]


def text_lines(table: str, batches: Iterable[pa.Table]) -> Iterator[str]:
    """The rows as ``show`` prints them: user, friend, score and reason, between tabs."""
    if table != "friends":
        return groups_view.text_lines(table, batches)
    rows = rows_of(batches, ("user", "friend", "score", "reason"))
    return (f"{quote_id(user)}\t{quote_id(friend)}\t{score!r}\t{reason}" for user, friend, score, reason in rows)
