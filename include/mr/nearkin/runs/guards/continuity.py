"""Guards that compare a result's ids and rows with those of the last result."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import date

from nearkin.contract.contents import Contents
from nearkin.errors import InputError
from nearkin.results.changes import share_also_in
from nearkin.results.manifest import Manifest
from nearkin.results.output import Output
from nearkin.results.result import Result
from nearkin.runs.guards.findings import Finding, RefusedIn
from nearkin.runs.guards.nights import Night, Recent, earlier_results
from nearkin.runs.retention import future_days

_STRANGE = 1 / 10
_LEAST_EXPECTED = 1 / 4
_LEAST_USERS = 20
_OVERLAP = "overlap"


class Continuity:
    """Measures and judges how many ids, and how many entries, a result shares with the last one.

    Two windows with days in common must share ids. What two without should share is known only from earlier such pairs.
    """

    def __init__(self, contents: Contents, result: Result, last: Manifest) -> None:
        now = result.manifest
        self._contents, self._last = contents, last
        self._common_days = _share_of_days_in_common(now, last)
        self._kind = "shared/" if self._common_days else "shared apart/"
        self._shares: dict[str, float] = {}
        before = Result(result.output, last)
        for role, (table, column) in contents.id_columns.items():
            # A damaged result is a reason to publish the next.
            with suppress(InputError):
                if table in now.tables.keys() & last.tables.keys():
                    self._note_ids(role, result, before, table, column)
        changes = now.changes or {}
        if changes.get("overlap") is not None and changes["overlap_users"] >= _LEAST_USERS:
            self._shares[_OVERLAP] = changes["overlap"]

    def _note_ids(self, role: str, result: Result, before: Result, table: str, column: str) -> None:
        known = share_also_in(result, before, table, column)
        # Where most ids are new, the input may only have grown.
        if known is not None and known < 1 / 2:
            known = max(known, share_also_in(before, result, table, column) or 0)
        if known is not None:
            self._shares[role] = known

    @property
    def measures(self) -> dict[str, float]:
        return {self._kind + name: part for name, part in self._shares.items()}

    def judge(self, tonight: Night, recent: Recent) -> Iterator[Finding]:
        last = f"that of {self._last.day}" if self._last.day else "the last one"
        for name, part in self._shares.items():
            if name != _OVERLAP and self._has_collapsed(name, recent):
                said = f"This result and {last} have {part:.0%} of their {name} ids in common."
                yield Finding(
                    RefusedIn.REPEATED_RUNS, f"{said} Are the ids written in a new way, or the columns swapped?"
                )
        alike = recent.with_settings_of(tonight)
        # Nothing but their own past says how steady the nearest pairs, or groups, should be.
        has_standard = self._contents.shape == "lists" or alike.usual(self._kind + _OVERLAP) is not None
        is_comparable = _OVERLAP in self._shares and has_standard and alike.nights[:1] == recent.nights[:1]
        if is_comparable and self._has_collapsed(_OVERLAP, alike):
            yield Finding(RefusedIn.NIGHTLY_RUNS, f"This result's overlap with {last} is {self._shares[_OVERLAP]:.0%}.")

    def _has_collapsed(self, name: str, recent: Recent) -> bool:
        usual = recent.usual(self._kind + name)
        expected = self._common_days if usual is None else min(usual, self._common_days or 1)
        return expected >= _LEAST_EXPECTED and self._shares[name] < _STRANGE * expected


def days_between(now: Manifest, last: Manifest) -> int:
    return (date.fromisoformat(now.day) - date.fromisoformat(last.day)).days if now.day and last.day else 0


def _share_of_days_in_common(now: Manifest, last: Manifest) -> float:
    """The share of the days in tonight's window that were in the last result's too."""
    window: int | None = now.settings.get("window_days")
    return max(0, 1 - days_between(now, last) / window) if window else 1


def judge_column_types(output: Output, manifest: Manifest) -> Iterator[Finding]:
    """Finds a column whose type differs from the newest other day's: a Hive table's days are read together."""
    future = future_days(output)
    others = [day for day in output.days() if day != manifest.day and day not in future]
    results = earlier_results(output, others[-1]) if others else ()
    if (other := next((one for one in results if one.day != manifest.day), None)) is None:
        return
    for name in sorted(manifest.tables.keys() & other.tables.keys()):
        for column, kind in manifest.tables[name].columns.items():
            if (theirs := other.tables[name].columns.get(column, kind)) != kind:
                yield Finding(
                    RefusedIn.ALL_RUNS,
                    f"The column {column} of {name} would be {kind} on {manifest.day}, but is {theirs} on {other.day}, "
                    "so other tools couldn't read the days as one table. --id-type fixes the type of the ids.",
                )
                return
