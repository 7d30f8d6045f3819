"""For notebooks: tables in, tables out. Settings are the command line's options, with underscores.

A table is a ``pyarrow.Table`` or a pandas ``DataFrame``, and a result is of the kind that was given. The stages run as
they always do, in a temporary folder.
"""

import logging
from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.parquet as pq

from nearkin.app.pipelines import PIPELINES
from nearkin.app.running import run_pipeline
from nearkin.contract.pipeline import Pipeline
from nearkin.contract.progress import Progress, Watcher
from nearkin.errors import InputError
from nearkin.storage import locate

if TYPE_CHECKING:
    from nearkin.app.serving.recommender import Recommender

__all__ = ["InputError", "bought_together", "distances", "friends", "groups", "open", "recommend", "similar_items"]

_log = logging.getLogger("nearkin")


def recommend(ratings: Any, **settings: Any) -> Any:
    """``user``, ``rank``, ``item``, ``score``."""
    return _run(PIPELINES["item_recommendations"], "recommendations", {"input": ratings, **settings})


def similar_items(ratings: Any, **settings: Any) -> Any:
    """``item``, ``rank``, ``neighbour``, ``similarity``."""
    return _run(PIPELINES["item_recommendations"], "similar_items", {"input": ratings, **settings})


def bought_together(orders: Any, **settings: Any) -> Any:
    """``item``, ``rank``, ``neighbour``, ``baskets``, ``confidence``, ``lift``."""
    return _run(PIPELINES["item_recommendations"], "bought_together", {"input": orders, **settings})


def open(
    folder: str | Path,
    day: date | str | None = None,
    *,
    catalogue: str | Path | None = None,
    signals: Sequence[str] = (),
) -> "Recommender":
    """The result that a run published there, in memory. It gives the answers of ``nearkin serve``.

    ``catalogue`` is a file to follow. ``signals`` are those from outside Nearkin that its model may import.
    """
    from nearkin.app.serving.recommender import Recommender
    from nearkin.app.serving.source import Source

    allowed = [signals] if isinstance(signals, str) else signals
    source = Source(locate(str(folder)), None if day is None else str(day), allowed, str(catalogue or "") or None)
    if source.feed_error:
        raise source.feed_error
    return Recommender(source)


def distances(profiles: Any, **settings: Any) -> Any:
    """``distance``, ``id1``, ``id2``."""
    return _run(PIPELINES["user_distances"], "distances", {"input": profiles, **settings})


def groups(profiles: Any, **settings: Any) -> Any:
    """``id``, ``group``, ``density``, ``delta``, ``centre``, ``halo``."""
    return _run(PIPELINES["user_groups"], "groups", {"input": profiles, **settings})


def friends(*, profiles: Any = None, interests: Any = None, links: Any = None, **settings: Any) -> Any:
    """``user``, ``rank``, ``friend``, ``score``, ``reason``."""
    inputs = {"profiles": profiles, "interests": interests, "links": links}
    return _run(PIPELINES["friend_recommendations"], "friends", inputs | settings)


def _run(pipeline: Pipeline, table: str, given: Mapping[str, Any]) -> Any:
    values = {name: value for name, value in given.items() if value is not None}
    tables = {name: values[name] for name in pipeline.settings.sources() if hasattr(values.get(name), "shape")}
    values |= {name: str(value) for name, value in values.items() if isinstance(value, Path)}
    with TemporaryDirectory(prefix="nearkin-") as folder:
        for name, rows in tables.items():
            values[name] = f"{folder}/{name}"
            pq.write_table(_as_arrow(rows, name), values[name])
        try:
            settings = pipeline.settings.parse({"output": f"{folder}/output"} | values)
            result = run_pipeline(pipeline, settings, watcher=_Logged()).read(table)
        except InputError as error:
            raise InputError(str(error).replace(f"{folder}/", "")) from None
    return result.to_pandas() if any(not isinstance(rows, pa.Table) for rows in tables.values()) else result


def _as_arrow(rows: Any, name: str) -> pa.Table:
    if isinstance(rows, pa.Table):
        return rows
    if not hasattr(rows, "reset_index"):
        raise InputError(f"The {name} must be a pyarrow Table or a pandas DataFrame, not {type(rows).__name__}.")
    # A named index is data, usually the id; an unnamed one is only row numbers.
    frame = rows.reset_index(drop=not any(rows.index.names))
    try:
        return pa.Table.from_pandas(frame.rename(columns=str), preserve_index=False)
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise InputError(f"A column of the {name} mixes types ({error}). Convert it with astype.") from None


class _Logged(Watcher, Progress):
    def started(self, stage: str) -> Progress:
        return self

    def tell(self, message: str) -> None:
        _log.info("%s", message)
