"""One user's or one item's rows of a result, as the lines of a panel."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from nearkin.app.printing import select
from nearkin.errors import InputError
from nearkin.formats.ids import spell_id
from nearkin.formats.matching import parse_id
from nearkin.items.explain import explain_rows
from nearkin.items.history import History, kept_history
from nearkin.items.tables import BOUGHT_TOGETHER, REASONS, SIMILAR_ITEMS
from nearkin.items.view import list_of, newcomers_list
from nearkin.results.result import Result
from nearkin.results.selection import Selection
from nearkin.split import view as split
from nearkin.units import counted
from nearkin_airflow.page.browsing.reasons import Reasons, reasons_of
from nearkin_airflow.page.figures import reported
from nearkin_airflow.page.wording import number, percent

LINES_AT_ONCE = 100
_NEAREST = 10
_RECENT = 20
_WORK_GONE = (
    "The run's work has been cleared, so this user's history and reasons aren't shown. "
    "nearkin explain can still read them from the input, and keep_work_hours keeps work for longer."
)


@dataclass(frozen=True)
class Line:
    id: str
    figures: list[str]
    rank: int | None = None
    strength: float | None = None
    """The length of its bar."""
    remark: str = ""
    reasons: Reasons | None = None
    elsewhere: int | None = None
    """In a comparison: its rank in the other list, or 0 if it isn't there."""


@dataclass(frozen=True)
class Panel:
    heading: str
    member: str
    """Whether its lines name an ``item`` or a ``user``."""
    columns: list[str] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)
    note: str = ""
    length: int = 0
    """Of the whole list, if the address says which lines to show."""

    @property
    def items(self) -> Iterator[str]:
        """Every item that it names."""
        for line in self.lines if self.member == "item" else ():
            yield line.id
            yield from (part.item for part in (line.reasons.parts if line.reasons else ()) if part.item is not None)


def list_for(result: Result, user: str) -> Panel:
    """A user's whole list, whatever the result's kind. It has no lines if the result has none for them."""
    tables = result.manifest.tables
    if "arms" in tables:
        rows = split.list_of(result, user).to_pylist()
        lines = [_line(row, "item", "score", "popular" * row["fallback"]) for row in rows]
        return Panel(f"In the arm {split.arm_of(result, user)}", "item", ["score"], lines, length=len(lines))
    if "recommendations" in tables:
        return _recommended(result, list_of(result, user), user)
    if "friends" in tables:
        rows = result.look_up("friends", "user", user).to_pylist()
        lines = [_line(row, "friend", "score", remark=row["reason"]) for row in rows]
        return Panel("Suggested friends", "user", ["score"], lines, length=len(lines))
    return _nearest(result, user) if "distances" in tables else Panel("", "user")


def shown_part(panel: Panel, skip: int) -> Panel:
    return replace(panel, lines=panel.lines[skip : skip + LINES_AT_ONCE]) if panel.length else panel


def list_and_history(result: Result, user: str, skip: int) -> list[Panel]:
    """Of item recommendations, with the reasons. The input is never read: that could take the API server minutes."""
    if lines := [_line(row, "item", "score") for row in newcomers_list(result, user).to_pylist()]:
        note = "This user has a profile and no history."
        return [shown_part(Panel("Popular with people like them", "item", ["score"], lines, note, len(lines)), skip)]
    rows = list_of(result, user)
    panel = shown_part(_recommended(result, rows, user), skip)
    known = parse_id(user, kind := result.schema("recommendations").field("user").type)
    if known is None or (panel.note and panel.lines):
        return [panel]
    history = kept_history(result, rows["user"][0].cast(kind) if len(rows) else known)
    beside = Panel("Recent history", "item", note=_WORK_GONE) if history is None else _recent(result, history)
    if not len(rows):
        return [replace(panel, note="This user has no list."), beside] if beside.lines else [panel]
    if panel.lines and (history or REASONS in result.manifest.tables):
        panel = _explained(result, panel, rows[skip : skip + LINES_AT_ONCE], history)
    return [panel, beside]


def neighbours_of(result: Result, item: str) -> list[Panel]:
    rows = [row for row in result.look_up(SIMILAR_ITEMS, "item", item).to_pylist() if row["rank"]]
    note = f"The nearest {_RECENT} of {len(rows):,}." if rows[_RECENT:] else "" if rows else "It has none."
    lines = [_line(row, "neighbour", "similarity") for row in rows[:_RECENT]]
    panels = [Panel("Similar items", "item", ["similarity"], lines, note)]
    if BOUGHT_TOGETHER in result.manifest.tables:
        rows = result.look_up(BOUGHT_TOGETHER, "item", item).to_pylist()
        lines = [
            Line(spell_id(row["neighbour"]), figures, row["rank"])
            for row in rows[:_RECENT]
            for figures in [[number(row["baskets"]), percent(row["confidence"]), f"{row['lift']:,.1f}×"]]
        ]
        note = f"The first {_RECENT} of {len(rows):,}. " * (len(rows) > _RECENT) + (
            "Confidence is the share of this item's baskets that hold the other. Lift is how far that beats chance."
        )
        columns = ["baskets", "confidence", "lift"]
        panels.append(Panel("Bought together", "item", columns, lines, note if rows else "Nothing, beyond chance."))
    return panels


def _line(row: dict[str, Any], member: str, value: str, remark: str = "") -> Line:
    return Line(spell_id(row[member]), [number(row[value])], row["rank"], row[value], remark)


def _recommended(result: Result, rows: pa.Table, user: str) -> Panel:
    found = rows.to_pylist()
    if found and found[0].get("fallback") and not len(result.look_up("recommendations", "user", user)):
        lines = [Line(spell_id(row["item"]), [], row["rank"]) for row in found]
        note = "This result doesn't know that user. A stranger gets these popular items."
        return Panel("Popular items", "item", [], lines, note, len(lines))
    lines = [_line(row, "item", "score", "popular, to fill the list" * row.get("fallback", False)) for row in found]
    return Panel("Recommended", "item", ["score"], lines, length=len(lines))


def _explained(result: Result, panel: Panel, rows: pa.Table, history: History | None) -> Panel:
    model = reported(result.manifest, "tune").get("model", result.manifest.settings)
    try:
        explanations = explain_rows(result, rows, history)
    except InputError as error:
        return replace(panel, note=str(error))
    reasons = [reasons_of(one, averages=model["scoring"] == "average") for one in explanations]
    return replace(panel, lines=[replace(line, reasons=why) for line, why in zip(panel.lines, reasons, strict=True)])


def _recent(result: Result, history: History) -> Panel:
    items, vector = history
    ids, ratings, times = items.to_pylist(), vector["ratings"], vector["times"]
    zone, is_timed = ZoneInfo(result.manifest.settings["timezone"]), len(times) > 0
    columns: dict[str, Callable[[Any], str]] = {}
    if (ratings != 1).any():
        columns["rating"] = lambda entry: number(float(ratings[entry]))
    if is_timed:
        columns["day"] = lambda entry: str(datetime.fromtimestamp(int(times[entry]) // 10**9, zone).date())
    lines = [
        Line(spell_id(ids[vector["items"][entry]]), [write(entry) for write in columns.values()])
        for entry in np.argsort(times if is_timed else ratings, kind="stable")[::-1][:_RECENT]
    ]
    note = f"The {'latest' if is_timed else 'highest'} {_RECENT} of {counted(len(ids), 'item')}." * (len(ids) > _RECENT)
    note = note if ids else "The run counted nothing of this user's."
    return Panel("Recent history" if is_timed else "History", "item", list(columns), lines, note)


def _nearest(result: Result, user: str) -> Panel:
    if not len(own := result.look_up("vectors", "id", user)):
        return Panel("Nearest users", "user")
    # Past a user's own nearest come the users who chose it, which need not be the next nearest.
    limit, known = min(_NEAREST, result.manifest.settings.get("nearest") or _NEAREST), own["id"][0].as_py()
    rows = [row for batch in select(result, Selection("distances", user, limit=limit))[1] for row in batch.to_pylist()]
    lines = [
        Line(spell_id(row["id2"] if row["id1"] == known else row["id1"]), [number(row["distance"])], rank)
        for rank, row in enumerate(rows, 1)
    ]
    return Panel("Nearest users", "user", ["distance"], lines, "" if lines else "Nobody is near enough to this user.")
