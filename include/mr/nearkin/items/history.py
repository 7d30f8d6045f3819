"""One user's items and ratings, to show and to explain with.

A result with a ranker holds them in its model. Any other has them in its run's work and, once that is cleared, only in
its input files.
"""

from collections.abc import Iterator
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.arrays import Array, to_arrow, to_numpy
from nearkin.contract.block import Block
from nearkin.contract.checksums import checksum
from nearkin.contract.inputs import InputFile
from nearkin.errors import InputError
from nearkin.formats.bad_rows import BadRows
from nearkin.formats.ids import spell_id
from nearkin.formats.matching import as_text, of_type
from nearkin.formats.values import start_of_day, window_of
from nearkin.ingest.events.kinds import EventKinds
from nearkin.ingest.events.settings import EventSettings
from nearkin.items.model.histories import Histories
from nearkin.items.model.queries import Queries
from nearkin.items.model.vectors import INDEX
from nearkin.items.ranker.published import PublishedModel
from nearkin.items.rules.published import published_products
from nearkin.items.settings import RecommendSettings
from nearkin.items.stages.read_ratings import open_files
from nearkin.kernels.numbering import number
from nearkin.kernels.repeats import NO_MARKS, merge_repeats
from nearkin.results.manifest import Manifest
from nearkin.results.result import Result
from nearkin.results.work import read_unchecked_work
from nearkin.storage import Locate

History = tuple[pa.Array, Block]
"""A user's items in id order, and its vector over their positions."""


def history_of(result: Result, user: pa.Scalar, locate: Locate) -> History:
    return kept_history(result, user) or _from_input(result, user, locate)


def kept_history(result: Result, user: pa.Scalar) -> History | None:
    """From the model or the work, of which it reads a few files. None if the work is cleared or damaged."""
    if model := PublishedModel.of(result):
        queries = Queries(model.history(user.as_py()) or Histories.empty(1), model.traits)
        ids, times = model.item_ids.take(to_arrow(queries.items.columns)), queries.times.values
        return _vector(ids, queries.ratings.values, times[: 0 if model.traits.now is None else None])
    index = _kept_block(result, "item_index", INDEX)
    if index is None:
        return None
    key = sum(pc.less_equal(index.arrow("boundaries"), user).to_pylist())
    vectors = _kept_block(result, "user_vectors", f"vectors-{key:06d}")
    if vectors is None:
        return None
    row = pc.index(vectors.arrow("users"), user).as_py() if "users" in vectors else -1
    if row < 0:
        return _vector(index.arrow("items")[:0], np.empty(0), np.empty(0))
    entries = slice(*vectors["offsets"][row : row + 2].tolist())
    ids = index.arrow("items").take(vectors.arrow("items")[entries])
    return _vector(ids, vectors["ratings"][entries], vectors["times"][entries] if "times" in vectors else np.empty(0))


def _kept_block(result: Result, stage: str, name: str) -> Block | None:
    """Empty if the stage wrote no such file."""
    if (work := read_unchecked_work(result.output, stage, result.manifest.stages[stage].fingerprint)) is None:
        return None
    if name not in work.manifest.parts:
        return Block()
    try:
        data = work.file(name).view()
    except FileNotFoundError:
        return None
    return Block.from_bytes(data) if checksum(data) == work.manifest.checksums.get(name) else None


def _from_input(result: Result, user: pa.Scalar, locate: Locate) -> History:
    saved = result.manifest.settings
    if saved.get("table"):
        raise cannot_explain(result, "its input was a database's table")
    if saved.get("returns"):
        raise cannot_explain(result, "only that work had set its returns against its purchases")
    reading = {
        name: saved[name] for name in saved.keys() & EventSettings.model_fields.keys() - {"database", "connection"}
    }
    settings = RecommendSettings.parse(reading | {"repeats": saved["repeats"]})
    rows, kinds = list(_input_rows(result, settings, user, locate)), events_of(result.manifest)
    items, ratings, times, events = zip(*rows, strict=True) if rows else ((), (), (), ())
    weights, marks = np.ones(len(rows)), NO_MARKS
    if len(kinds.names) > 1:
        codes = [kinds.names.index(event) for event in events]
        weights, marks = weights if settings.events else np.array(kinds.weights)[codes], kinds.marks[codes]
    ids = pa.array(items, result.schema("similar_items").field("item").type)
    ids = products.leads_of(ids) if (products := published_products(result)) else ids
    ordered, vector = _vector(ids, weights * ratings, np.array(times), marks, settings.repeats == "sum")
    if not kinds.has_rejections:
        return ordered, vector
    liked = np.flatnonzero(vector["ratings"] > 0)
    return _vector(ordered.take(to_arrow(vector["items"][liked])), vector["ratings"][liked], vector["times"][liked])


def events_of(manifest: Manifest) -> EventKinds:
    """The kinds of event that a result was made from. An earlier release's has none, since it counted all alike."""
    return EventKinds.of(manifest.stages["read_ratings"].reported.get("events", {}))


def _vector(ids: pa.Array, ratings: Array, times: Array, marks: Array = NO_MARKS, add_repeats: bool = False) -> History:
    ordered, items = number(ids)
    offsets, ratings, times = np.array([0, len(ids)]), ratings.astype(np.float64), times.astype(np.int64)
    kept = merge_repeats(offsets, items, ratings, times, marks, len(ordered), add_repeats)
    return ordered, Block(offsets=offsets, items=items[:kept], ratings=ratings[:kept], times=times[:kept])


def _input_rows(
    result: Result, settings: RecommendSettings, user: pa.Scalar, locate: Locate
) -> Iterator[tuple[Any, float, int, str | None]]:
    """The user's rows in the run's window, in input order."""
    item_type = result.schema("similar_items").field("item").type
    first_day, window = settings.first_day, window_of(settings)
    for listed in result.manifest.inputs["input"]:
        if first_day and listed["day"] and listed["day"] < first_day.isoformat():
            continue
        day_start = start_of_day(date.fromisoformat(listed["day"]), settings.timezone) if listed["day"] else 0
        location = locate(listed["path"])
        if (entry := location.stat()) is None or entry.size != listed["size"]:
            raise cannot_explain(result, f"its input {location} has since changed or gone")
        for file in open_files([InputFile(location, entry.size, entry.version, notation=settings.notation)], settings):
            for span in file.table.spans(1 << 62):
                for rows in file.read(span, settings.id_type, settings.timezone, BadRows(settings.max_bad_rows)):
                    rows = rows.where(to_numpy(pc.equal(as_text(rows.users), spell_id(user.as_py()))))
                    if window and not listed["day"] and rows.times is not None:
                        rows = rows.where((rows.times >= window[0]) & (rows.times < window[1]))
                    items, possible = of_type(rows.items, item_type)
                    rows, count = rows.where(possible), len(items)
                    ratings = [1.0] * count if rows.ratings is None else rows.ratings.tolist()
                    times = [day_start] * count if rows.times is None else rows.times.tolist()
                    events = [None] * count if rows.events is None else rows.events.to_pylist()
                    yield from zip(items.to_pylist(), ratings, times, events, strict=True)


def cannot_explain(result: Result, cause: str) -> InputError:
    return InputError(
        f"This result can't be explained: its work has been cleared from {result.output}, and {cause}. "
        "Run the job again, and raise --keep-work-hours to keep its work for longer."
    )
