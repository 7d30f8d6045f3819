"""Each day's parsed rows are a piece of work, which later runs reuse until the day's files change."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from nearkin.contract.context import Context, Facts
from nearkin.contract.inputs import InputFile
from nearkin.contract.settings import JobSettings
from nearkin.contract.work import Work
from nearkin.formats.bad_rows import within_limit
from nearkin.formats.columns.id_list import IdList
from nearkin.formats.columns.ratings import RatingsFile
from nearkin.formats.values import window_of
from nearkin.ingest.events.parse_job import DropUsers, EarlierPiece, Parse, Portion
from nearkin.ingest.events.parsed import BLOCK_KINDS

Day = str | None
_WORKING_BYTES_PER_INPUT_BYTE = 4


@dataclass(frozen=True)
class Days:
    """The input, and how to parse it."""

    files: Mapping[Day, Sequence[InputFile]]
    open: Callable[[Sequence[InputFile]], Iterable[RatingsFile]]
    how: object
    """All else that the rows depend on."""
    between_users: bool
    max_bad_rows: int | None
    on_driver: bool


def pieces_of(context: Context[JobSettings], days: Days) -> dict[Day, Work]:
    """In the days' order. A key's first half names the day's rows, and its second the users dropped from them."""
    window, dropping = window_of(context.settings), context.piece_key(list(context.files("drop_users")))
    rows = {day: context.piece_key(files, days.how, None if day else window) for day, files in days.files.items()}
    keys = {day: f"{rows[day]}-{dropping}" for day in rows}
    pieces = {day: piece for day, key in keys.items() if (piece := context.find_piece(key))}
    similar = {day: context.pieces_like(rows[day]) for day in keys if day not in pieces}
    pieces |= _from_earlier(context, days, {day: found for day, found in similar.items() if found}, keys)
    pieces |= _parse(context, days, {day: key for day, key in keys.items() if day not in pieces})
    return {day: pieces[day] for day in keys}


def _from_earlier(
    context: Context[JobSettings], days: Days, similar: dict[Day, list[Work]], keys: dict[Day, str]
) -> dict[Day, Work]:
    """A piece that was made with another list of dropped users serves, if it lacks nobody who is now wanted."""
    if not similar:
        return {}
    lists = context.files("drop_users")
    marks, earlier = IdList(lists).all_marks(), {}
    for day, pieces in similar.items():
        if usable := [piece for piece in pieces if marks.issuperset(piece.facts["marks"])]:
            earlier[day] = max(usable, key=lambda piece: len(piece.facts["marks"]))
    asked = [EarlierPiece(keys[day], piece.folder, piece.facts) for day, piece in earlier.items() if lists]
    count = min(len(asked), context.budget.workers)
    notes = context.run(DropUsers([asked[start::count] for start in range(count)], lists, days.between_users)).mapped
    changes, found = {key: change for note in notes for key, change in note.items()}, {}
    for day, piece in earlier.items():
        if change := changes.get(keys[day]):
            counters = Counter(piece.facts["counters"]) + Counter(change["counters"])
            merged = {"counters": counters, "marks": piece.facts["marks"] + change["marks"]}
            found[day] = context.commit_piece(keys[day], piece.facts | change | merged)
        elif unchanged := context.find_piece(piece.manifest.fingerprint):
            found[day] = unchanged
    return found


def _parse(context: Context[JobSettings], days: Days, keys: dict[Day, str]) -> dict[Day, Work]:
    """All the new days in one job."""
    settings = context.settings
    total = sum(file.size for day in keys for file in days.files[day])
    task_bytes = total // context.budget.partitions_for(total * _WORKING_BYTES_PER_INPUT_BYTE) + 1
    splits: list[list[Portion]] = []
    readings: dict[Day, dict[str, Any]] = {day: {} for day in keys}
    filled = 0.0
    for day, key in keys.items():
        sizes = {str(file.location): file.size for file in days.files[day]}
        for file in days.open(days.files[day]):
            name, spans = str(file.table.file), file.table.spans(task_bytes)
            readings[day].setdefault(
                file.describe(),
                {"file": name, "names": file.columns.names, "roles": file.positions, "quantity": file.quantity},
            )
            for span in spans:
                size = sizes.get(name, 0) / len(spans)
                if not splits or filled + size > 1.25 * task_bytes:
                    splits.append([])
                    filled = 0
                splits[-1].append(Portion(key, file, span, None if day else window_of(settings)))
                filled += size
    dropped = context.files("drop_users")
    job = Parse(splits, settings.id_type, settings.timezone, dropped, days.between_users, days.max_bad_rows)
    notes = context.run(job, on_driver=days.on_driver).mapped
    merged = {
        day: _merged([note[key] for note in notes if key in note], days.max_bad_rows) for day, key in keys.items()
    }
    return {day: context.commit_piece(key, merged[day] | {"readings": readings[day]}) for day, key in keys.items()}


def _merged(notes: list[dict[str, Any]], max_bad_rows: int | None) -> Facts:
    facts: Facts = {name: [one for note in notes for one in note[name]] for name in (*BLOCK_KINDS, "types")}
    facts |= {name: sum((Counter(note[name]) for note in notes), Counter[str]()) for name in ("counters", "events")}
    facts["marks"] = sorted({mark for note in notes for mark in note["marks"]})
    return facts | {"bad_rows": within_limit([note["bad_rows"] for note in notes], max_bad_rows or 0)}
