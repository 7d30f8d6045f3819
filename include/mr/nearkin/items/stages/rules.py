"""The catalogue in; for each of its items, the title and what the rules say of it out.

It waits for no model, so that a mistake in a rule stops a run early.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from nearkin.arrays import to_arrow
from nearkin.contract.block import Block
from nearkin.contract.context import Context, Facts, Inspection, Record
from nearkin.contract.inputs import Notation
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.errors import InputError
from nearkin.formats.conditions import parse_conditions
from nearkin.items.rule_texts import parse_boost, parse_cap
from nearkin.items.rules.rule_files import RULED
from nearkin.items.rules.rules import BOOST, CAP, OFFERED, SHELVES
from nearkin.items.rules.stored_catalogue import StoredCatalogue
from nearkin.items.settings import RecommendSettings
from nearkin.items.tables import TITLE

MOST_SHELVES = 100


@dataclass(frozen=True)
class ApplyRules(Job[None]):
    catalogue: StoredCatalogue
    only: Sequence[str]
    at_most: Sequence[str]
    boost: Sequence[str]
    shelves: str | None
    notation: Notation
    timezone: str

    def splits(self) -> list[None]:
        return [None]

    def map(self, split: None, task: Task) -> Note:
        catalogue, columns, idle = self.catalogue, {}, []
        ids = catalogue.ids()
        if self.only:
            offered = catalogue.passing(parse_conditions(self.only), "--only", self.notation, self.timezone)
            if not offered.any():
                raise InputError(f"No item of the catalogue passes --only {' and '.join(self.only)}.")
            task.count("ITEMS_OFFERED", offered.sum())
            columns[OFFERED] = to_arrow(offered)
        if self.boost:
            factors = np.ones(len(ids) + 1)
            for text in self.boost:
                conditions, factor = parse_boost(text)
                chosen = catalogue.passing(conditions, "--boost", self.notation, self.timezone)
                factors[chosen] *= factor
                idle += [] if chosen.any() else [text]
            task.count("ITEMS_BOOSTED", (factors != 1).sum())
            columns[BOOST] = to_arrow(factors)
        for number, text in enumerate(self.at_most, 1):
            columns[f"{CAP}{number}"] = catalogue.cells(parse_cap(text)[0], "--at-most").as_text()
        if self.shelves:
            cells = catalogue.cells(self.shelves, "--shelves")
            if not 1 <= len(cells.values) <= MOST_SHELVES:
                raise InputError(
                    f"The catalogue's column {self.shelves!r} has {len(cells.values):,} values, and --shelves needs "
                    f"from 1 to {MOST_SHELVES}. Choose a column such as a department."
                )
            task.count("SHELVES", len(cells.values))
            columns[SHELVES] = cells.as_text()
        columns = {TITLE: catalogue.column(catalogue.title), **columns}
        task.save(RULED, Block(ids=ids, **columns))
        return {"columns": list(columns), "idle": idle}


def run(context: Context[RecommendSettings]) -> Facts:
    work, settings = context.work("read_catalogue"), context.settings
    if (catalogue := StoredCatalogue.of(work)) is None:
        return {"columns": [], "limits": []}
    rules = settings.only, settings.at_most, settings.boost, settings.shelves
    notation = Notation(decimal=settings.decimal, time_format=settings.time_format)
    (note,) = context.run(ApplyRules(catalogue, *rules, notation, settings.timezone), on_driver=True).mapped
    if settings.only:
        offered, items = context.counter("ITEMS_OFFERED"), work.counters["ITEMS"]
        context.tell(f"--only leaves {offered:,} of the catalogue's {items:,} items, and none that it lacks.")
    for text in note["idle"]:
        context.tell(f"No item of the catalogue passes --boost {text}.")
    return {"columns": note["columns"], "limits": [parse_cap(text)[1] for text in settings.at_most]}


def records(inspection: Inspection) -> Iterator[Record]:
    work = inspection.works["rules"]
    for block in map(Block.read, work.files(RULED)):
        columns = [block.arrow(name).to_pylist() for name in work.facts["columns"]]
        for item, *values in zip(block.arrow("ids").to_pylist(), *columns, strict=False):
            yield Record(item, dict(zip(work.facts["columns"], values, strict=True)))
