"""How a split test is looked up and printed."""

from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from nearkin.errors import InputError
from nearkin.formats.matching import keys_of, parse_id, text_array
from nearkin.items import view as items_view
from nearkin.items.tables import ITEMS, POPULAR_ITEMS
from nearkin.results.result import Result
from nearkin.results.selection import Selected, Selection
from nearkin.split.arms import Division
from nearkin.split.results import LISTS


def select(result: Result, selection: Selection) -> Selected:
    table, user = selection.table or LISTS, selection.user
    if selection.item is not None and (table != ITEMS or user is not None):
        raise InputError("A split test has no similar items. Look --item up in an arm's own folder.")
    if selection.item is not None:
        return table, [result.look_up(table, "item", selection.item)]
    if user is None:
        return table, result.batches(table)
    if "user" not in result.schema(table).names:
        raise InputError(f"The table {table} has no users. Leave --user out.")
    return table, [list_of(result, user, selection.tell) if table == LISTS else result.look_up(table, "user", user)]


def arm_of(result: Result, user: str) -> str:
    """The label of the user's arm, whether the test has met them or not."""
    division = Division.of(result.manifest.settings)
    return division.arms[division.numbers(keys_of(text_array([user.strip()])).to_pylist())[0]].label


def list_of(result: Result, user: str, tell: Callable[[str], None] = lambda _: None) -> pa.Table:
    """The user's published list, or their arm's popular items if they are new."""
    rows, arm = result.look_up(LISTS, "user", user), arm_of(result, user)
    if len(rows) or len(result.look_up("arms", "user", user)):
        tell(f"The user {user!r} is in the arm {arm}.")
        return rows
    tell(f"The user {user!r} is new, and in the arm {arm}, which serves them its popular items.")
    popular, known = result.read(POPULAR_ITEMS), parse_id(user, rows.schema.field("user").type)
    popular = popular.filter(pc.equal(popular["arm"], arm))
    alike = {"user": user if known is None else known, "score": 0.0, "fallback": True}
    columns = {
        name: pa.repeat(alike[name], len(popular)) if name in alike else popular[name] for name in rows.column_names
    }
    return pa.table(columns)


def text_lines(table: str, batches: Iterable[pa.Table]) -> Iterator[str]:
    if table != "outcomes":
        return items_view.text_lines(table, batches)
    rows = (row.values() for batch in batches for row in batch.to_pylist())
    return ("\t".join(str(cell) for cell in row if cell is not None) for row in rows)


def titled_lines(result: Result, table: str, batches: Iterable[pa.Table]) -> Iterator[str]:
    return items_view.titled_lines(result, table, batches) if table == LISTS else text_lines(table, batches)
