"""Tells the user how rows were read and which were left out, and sets the stage's counters."""

from collections import Counter
from shlex import quote
from typing import Any

from nearkin.contract.context import Context, Facts
from nearkin.contract.settings import JobSettings
from nearkin.formats.columns.columns import listed
from nearkin.formats.columns.ratings import Choices
from nearkin.ingest.bad_rows_table import report_bad_rows
from nearkin.units import counted

_ALWAYS_COUNTED = ("ROWS_READ", "ROWS_OF_DROPPED_USERS", "ROWS_AFTER_DAY")


def report(
    context: Context[JobSettings],
    source: str,
    choices: Choices,
    current: list[Facts],
    pieces: list[Facts],
    blocks: list[Any],
) -> None:
    """Counters are of all the ``pieces``. Messages are of the ``current`` ones: those of the window."""
    whose = "" if source == "input" else f" of --{source}"
    for description in dict.fromkeys(description for piece in current for description in piece["readings"]):
        context.tell(f"Read the columns{whose} as {description}.")
    if events := _total(current, "events"):
        _report_events(context, events, choices)
    reasons = {
        "ROWS_WITHOUT_ITEMS": "that list no item",
        "ROWS_FILTERED_OUT": f"that failed {choices.where_option}",
        "ROWS_OF_OTHER_EVENTS": "whose event isn't in --events",
        "NEGATIVE_LINKS": "whose weight is negative",
        "ROWS_OF_GUESTS": "of guests, with no user, which serve only for baskets",
    }
    said, counters = _total(current, "counters"), _total(pieces, "counters")
    for counter in filter(said.get, reasons):
        context.tell(f"Left out {counted(said[counter], 'row')}{whose} {reasons[counter]}.")
    if negative := said["NEGATIVE_QUANTITIES"]:
        readings = (one for piece in current for one in piece["readings"].values() if one["quantity"] is not None)
        column = next(one["names"][one["quantity"]] for one in readings)
        context.tell(
            f"Found {counted(negative, 'row')}{whose} with a negative {column}. If they are returns, give --returns "
            f"{quote(f'{column}<0')}, so that what was sent back counts as no purchase."
        )
    context.count("FILES", len(context.files(source)))
    for counter in (*_ALWAYS_COUNTED, *filter(counters.get, (*reasons, "ROWS_OF_RETURNS"))):
        context.count(counter, counters[counter])
    report_bad_rows(context, source, [row for piece in pieces for row in piece["bad_rows"]])
    context.count("ROWS_BEFORE_WINDOW", sum(rows for *_, rows, early, _ in blocks if early))
    context.count("ROWS_USED", sum(rows for *_, rows, early, _ in blocks if not early))


def _report_events(context: Context[JobSettings], events: Counter[str], choices: Choices) -> None:
    ranked = sorted(events, key=lambda name: (-events[name], name))
    found = listed([f"{name if name.isprintable() and name else repr(name)} ({events[name]:,})" for name in ranked])
    absent = [name for name in choices.weights or () if name not in events]
    context.tell(f"Found the events {found}.{f' No row has {listed(absent)}, which --events names.' * bool(absent)}")


def _total(pieces: list[Facts], name: str) -> Counter[str]:
    return sum((Counter(piece[name]) for piece in pieces), Counter[str]())
