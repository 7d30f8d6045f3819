"""Clears old work, and old results where the user asks. All of it needs the output's lease."""

import json
import math
import time
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from functools import partial
from zoneinfo import ZoneInfo

from nearkin.errors import InputError
from nearkin.results.kept import Kept
from nearkin.results.manifest import DAMAGE, Manifest
from nearkin.results.output import Output
from nearkin.results.work import read_unchecked_work
from nearkin.runs.swap import swaps_of
from nearkin.runs.work import commits_of
from nearkin.storage import Location

RELEASED = ".released"

_MOST_AHEAD_OF_UTC = timedelta(hours=14)
# A run that has shown no life for this long was killed, and holds nothing.
_ABANDONED_SECONDS = 7 * 24 * 3600


def clear_old_work(output: Output, keep_hours: float) -> None:
    """Deletes the work that no run has used for so many hours, and that no unfinished run needs."""
    # A store's clock may be ahead of this one.
    oldest = time.time() - keep_hours * 3600 if keep_hours else math.inf
    commits_of(output).clear(_held_work(output, oldest), oldest)


def _held_work(output: Output, oldest: float) -> dict[str, set[str]]:
    """The fingerprints that unfinished runs need, by task. It also deletes the plans of runs that ended long ago."""
    planned: list[tuple[str, str]] = []
    entries = {entry.name: entry for entry in output.plans.entries() if not entry.is_hidden}
    for name, entry in entries.items():
        if not name.endswith(".json"):
            if name.removesuffix(RELEASED) + ".json" not in entries:
                (output.plans / name).remove()
            continue
        mark = name.removesuffix(".json") + RELEASED
        if mark in entries or entry.modified < time.time() - _ABANDONED_SECONDS:
            if entry.modified < oldest:
                (output.plans / name).remove()
                (output.plans / mark).remove()
            continue
        planned += _fingerprints_in(output.plans / name).items()
    held: dict[str, set[str]] = {}
    for task, fingerprint in planned:
        held.setdefault(task, set()).add(fingerprint)
    # Most stages are on demand, and have never run.
    tasks = {entry.name for entry in output.work_root.entries()} if planned else set()
    begun = [stage for stage in planned if stage[0] in tasks]
    for (task, _), pieces in zip(begun, output.folder.each(partial(_pieces, output), begun), strict=True):
        held[task].update(pieces)
    return held


def _pieces(output: Output, stage: tuple[str, str]) -> list[str]:
    """The keys of the pieces that a planned stage, given as its task and fingerprint, uses or may yet use."""
    task, fingerprint = stage
    names = [entry.name for entry in (output.work_root / task).entries() if not entry.is_hidden]
    if fingerprint in names and (work := read_unchecked_work(output, task, fingerprint)):
        return list(work.manifest.pieces)
    # The stage hasn't committed, so any piece may turn out to be its own.
    works = output.folder.each(partial(read_unchecked_work, output, task), names)
    return [work.manifest.fingerprint for work in works if work and work.manifest.is_piece]


def _fingerprints_in(plan: Location) -> dict[str, str]:
    """A saved plan's fingerprints, by task. A damaged plan has none, since no task can go on with it."""
    try:
        return dict(json.loads(plan.read_bytes())["fingerprints"])
    except DAMAGE:
        return {}


def today(timezone: str) -> date:
    return datetime.now(ZoneInfo(timezone)).date()


def future_days(output: Output) -> list[str]:
    """The published days that have begun in no time zone. Only a slip, or a wrong clock, can have made them."""
    last = (datetime.now(UTC) + _MOST_AHEAD_OF_UTC).date().isoformat()
    return [day for day in output.days() if day > last]


def withdraw_future_days(output: Output) -> None:
    """Withdraws the results of future days, which would otherwise be the newest until those days come.

    As after a rollback, they can be brought back until the next publish.
    """
    for day in reversed(future_days(output)):
        if manifest := _readable_manifest(output, day):
            kept = Kept.read(output)
            others = tuple(other for other in kept.replaced if other.day != day)
            swaps_of(output).swap_out(manifest, replace(kept, replaced=others, withdrawn=(*kept.withdrawn, manifest)))


def clear_old_results(output: Output, keep_days: int | None, just_published: str | None, timezone: str) -> None:
    """Deletes the results of all but the newest ``keep_days`` days, and never the one just published."""
    days = output.days()
    if keep_days is None or not days:
        return
    newest = min(date.fromisoformat(days[-1]), today(timezone))
    oldest = date.fromordinal(max(1, newest.toordinal() - keep_days + 1)).isoformat()
    for day in days:
        if day < oldest and day != just_published and (manifest := _readable_manifest(output, day)):
            kept = Kept.read(output).changed(lambda one: one if str(one.day) >= oldest else None)
            swaps_of(output).swap_out(manifest, kept)


def _readable_manifest(output: Output, day: str) -> Manifest | None:
    """A day's manifest, or None if it is damaged: nothing then says which of the day's files are Nearkin's."""
    with suppress(InputError):
        return Manifest.read(output.manifest(day))
    return None
