"""Who is in each group of a result, and its plots."""

from dataclasses import dataclass
from itertools import groupby, islice
from typing import Any

from nearkin.groups.description import rounded
from nearkin.groups.sketch import COLOURS
from nearkin.results.result import Result

PLOTS = "plots"
DESCRIPTIONS = "descriptions"
_MOST_GROUPS = 100
_CAPTIONS = {
    "groups.png": "The users, coloured by group",
    "decision-graph.png": "The decision graph, on which the centres were chosen",
}


@dataclass(frozen=True)
class Group:
    number: int
    users: int
    share: float
    summary: str
    features: list[list[str]]
    """Each one's name, its median, its middle half, and everybody's median."""

    @property
    def colour(self) -> str:
        return COLOURS[(self.number - 1) % len(COLOURS)]


def first_groups(result: Result) -> list[Group]:
    if DESCRIPTIONS not in result.manifest.tables:
        return []
    rows = (
        row for batch in result.batches(DESCRIPTIONS) for some in batch.to_batches(1000) for row in some.to_pylist()
    )
    return [_group(list(own)) for _, own in islice(groupby(rows, lambda row: row["group"]), _MOST_GROUPS)]


def group_numbered(result: Result, number: int) -> Group | None:
    described = DESCRIPTIONS in result.manifest.tables
    return (
        _group(rows) if described and (rows := result.look_up(DESCRIPTIONS, "group", str(number)).to_pylist()) else None
    )


def plots(result: Result) -> dict[str, str]:
    """Each one's caption, by its file's name."""
    names = result.manifest.tables[PLOTS].parts if PLOTS in result.manifest.tables else {}
    return {name: caption for name, caption in _CAPTIONS.items() if name in names}


def _group(rows: list[dict[str, Any]]) -> Group:
    features = [
        [row["feature"], median, f"{low} to {high}", overall]
        for row in rows
        for low, median, high, overall in [[rounded(row[name]) for name in ("low", "median", "high", "overall_median")]]
    ]
    return Group(rows[0]["group"], rows[0]["users"], rows[0]["share"], rows[0]["summary"], features)
