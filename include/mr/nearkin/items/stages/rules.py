"""The catalogue in; for each of its items, the title and what the rules say of it out.

It waits for no model, so that a mistake in a rule stops a run early.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from nearkin.contract.block import Block
from nearkin.contract.context import Context, Facts, Inspection, Record
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.items.rule_texts import parse_cap
from nearkin.items.rules.catalogue_rules import CatalogueRules
from nearkin.items.rules.rule_files import RULED
from nearkin.items.rules.stored_catalogue import StoredCatalogue
from nearkin.items.settings import RecommendSettings
from nearkin.items.tables import TITLE


@dataclass(frozen=True)
class ApplyRules(Job[None]):
    """Saves each item's title and the rules' columns. Notes their names, and the boosts that match no item."""

    catalogue: StoredCatalogue
    rules: CatalogueRules

    def splits(self) -> list[None]:
        return [None]

    def map(self, split: None, task: Task) -> Note:
        catalogue, ruled = self.catalogue, self.rules.applied_to(self.catalogue)
        for name, count in ruled.counts.items():
            task.count(name, count)
        columns = {TITLE: catalogue.column(catalogue.title), **ruled.columns}
        task.save(RULED, Block(ids=catalogue.ids(), **columns))
        return {"columns": list(columns), "idle": ruled.idle_boosts}


def run(context: Context[RecommendSettings]) -> Facts:
    work, settings = context.work("read_catalogue"), context.settings
    if (catalogue := StoredCatalogue.of(work)) is None:
        return {"columns": [], "limits": []}
    (note,) = context.run(ApplyRules(catalogue, CatalogueRules.of(settings)), on_driver=True).mapped
    if settings.only:
        offered, items = context.counter("ITEMS_OFFERED"), work.counters["ITEMS"]
        context.tell(f"--only leaves {offered:,} of the catalogue's {items:,} items, and none that it lacks.")
    for text in note["idle"]:
        context.tell(f"No item of the catalogue passes --boost {text}.")
    return {"columns": note["columns"], "limits": [parse_cap(text)[1] for text in settings.at_most]}


def records(inspection: Inspection) -> Iterator[Record]:
    """Each item's title, and what the rules say of it."""
    work = inspection.works["rules"]
    for block in map(Block.read, work.files(RULED)):
        columns = [block.arrow(name).to_pylist() for name in work.facts["columns"]]
        for item, *values in zip(block.arrow("ids").to_pylist(), *columns, strict=False):
            yield Record(item, dict(zip(work.facts["columns"], values, strict=True)))
