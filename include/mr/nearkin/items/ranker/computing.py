"""The jobs of the stage ``signals``: each signal's matrices and tables, as files that later tasks map into memory."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass

import numpy as np
import pyarrow as pa

from nearkin.arrays import Array, to_arrow
from nearkin.contract.block import Block
from nearkin.contract.context import Context, Facts
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.formats.matching import match_places, text_array
from nearkin.ingest.events.parsed import Parsed
from nearkin.items.model.definition import Model
from nearkin.items.model.histories import make_histories
from nearkin.items.model.item_statistics import POPULARITY
from nearkin.items.model.vectors import CATALOGUE, INDEX, had_in_order, vector_files
from nearkin.items.ranker.pasts import Past
from nearkin.items.settings import RecommendSettings
from nearkin.items.signals import taste
from nearkin.items.signals.registry import signals_for
from nearkin.items.signals.signal import About, Everyone, Signal, Users
from nearkin.items.similarity.item_ranges import ByItemRange, numbered_partitions
from nearkin.items.similarity.packed_users import PACKED
from nearkin.items.similarity.weighted_sums import StoredTerms, store_terms
from nearkin.kernels.sparse import Rows
from nearkin.storage import Location

_RANGE = "range-"


@dataclass(frozen=True)
class FindNeighbours(ByItemRange):
    needs_ratings = True
    terms: dict[str, StoredTerms]

    def side_inputs(self) -> list[Location]:
        return list(dict.fromkeys(file for terms in self.terms.values() for file in terms.files.values()))

    def take(self, first: int, raters: Rows, task: Task) -> Note:
        for name, terms in self.terms.items():
            with task.create(f"{_RANGE}{name}-{task.number:06d}") as file:
                for chunk in terms.columns(first, raters, task):
                    values = chunk.similarities.astype(np.float32)
                    Block(offsets=chunk.offsets, columns=chunk.neighbours, values=values).write(file)
                    task.count("NEIGHBOURS", len(values))


@dataclass(frozen=True)
class Summarise(Job[type[Signal] | str]):
    """A task for each signal, which saves its tables, and one for each matrix, which joins its ranges."""

    about: About
    pasts: list[Past]
    ranges: dict[str, list[Location]]
    index: Location
    catalogue: Location | None
    columns: list[str]

    def splits(self) -> list[type[Signal] | str]:
        return [*signals_for(self.about), *self.ranges]

    def map(self, split: type[Signal] | str, task: Task) -> Note:
        def partitions() -> Iterator[Users]:
            for past in self.pasts:
                task.heartbeat()
                yield past.read(Model())

        def items_had() -> Iterator[tuple[Array, Array]]:
            for past in self.pasts:
                task.heartbeat()
                yield had_in_order(Block.read(past.vectors))

        if isinstance(split, str):
            self._join(split, task)
        else:
            tables = split.summarise(Everyone(self.about, partitions, items_had, self._catalogue, lambda: task.threads))
            task.save(f"tables-{split.name}", tables or Block(nothing=np.empty(0)))

    def _catalogue(self) -> dict[str, pa.Array]:
        assert self.catalogue is not None
        rows = Block.read(self.catalogue)
        places = match_places(Block.read(self.index).arrow("items"), rows.arrow("ids"))
        chosen = to_arrow(np.minimum(places, len(rows.arrow("ids"))))
        columns = (pa.concat_arrays([rows.arrow(str(number)), text_array([""])]) for number in range(len(self.columns)))
        return {name: column.take(chosen) for name, column in zip(self.columns, columns, strict=True)}

    def _join(self, name: str, task: Task) -> None:
        with (
            task.create(f"matrix-{name}-offsets") as offsets,
            task.create(f"matrix-{name}-columns") as columns,
            task.create(f"matrix-{name}-values") as values,
        ):
            written = 0
            offsets.write(np.int64(0).tobytes())
            for block in (block for file in self.ranges[name] for block in Block.read_all(file.view())):
                task.heartbeat()
                offsets.write((block["offsets"][1:] + written).data)
                columns.write(block["columns"].data)
                values.write(block["values"].data)
                written += len(block["values"])


def compute_signals(context: Context[RecommendSettings]) -> Facts:
    index, vectors, catalogue = (context.work(name) for name in ("item_index", "user_vectors", "read_catalogue"))
    parsed, budget, items = Parsed.of(context.work("read_ratings")), context.budget, index.facts["items"]
    about = About(
        item_count=items,
        now=vectors.facts["now"],
        keep_owned=context.settings.keep_owned,
        event_names=list(parsed.event_names),
        has_catalogue=bool(catalogue.facts["columns"]),
    )
    budget.require(min(items, taste.MOST_ITEMS) * taste.BYTES_PER_ITEM, "The ranker's signal of tastes")
    histories = {}
    if about.keep_owned or len(about.event_names) > 1:
        histories = make_histories(context, context.work("read_ratings"), index, vectors)
    pasts = [Past(file, histories.get(file)) for file in vector_files(vectors)]
    signals = signals_for(about)
    terms, cuts = store_terms(context, {name: model for one in signals for name, model in one.matrices.items()})
    found = context.run(FindNeighbours(numbered_partitions(vectors), cuts, terms)).reduced
    ranges = {name: [context.file(f"{_RANGE}{name}-{key:06d}") for key in found] for name in terms}
    described = catalogue.file(CATALOGUE) if about.has_catalogue else None
    context.run(Summarise(about, pasts, ranges, index.file(INDEX), described, catalogue.facts["columns"]))
    for prefix in (PACKED, POPULARITY, _RANGE):
        context.discard(prefix)
    context.count("SIGNALS", len(signals))
    return {"about": asdict(about), "signals": [signal.name for signal in signals], "matrices": list(terms)}
