"""A published result's lists, ready to be measured against later rows."""

from collections.abc import Iterator
from dataclasses import dataclass

from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.errors import InputError
from nearkin.evaluation.metrics import Evaluation
from nearkin.evaluation.published import POPULAR, PUBLISHED, Pairs, Published
from nearkin.evaluation.report import gain_in_words
from nearkin.ingest.events.parsed import Parsed
from nearkin.ingest.events.returns import ledger_of, whole_returns
from nearkin.items.rules.published import as_listed
from nearkin.items.strangers import items_for_strangers
from nearkin.items.tables import ITEMS, POPULAR_ITEMS
from nearkin.items.tuning.holdout import LoadedRows
from nearkin.results.result import Result
from nearkin.units import counted


def published_lists(result: Result, top: int | None = None) -> Published:
    manifest = result.manifest
    if manifest.kind != "item_recommendations":
        raise InputError(f"{result.output} holds {manifest.kind}. Only item recommendations can be measured so.")
    if top and top > manifest.settings["top"]:
        raise InputError(f"The lists in {result.output} have at most {manifest.settings['top']} items. Lower --top.")
    top = top or manifest.settings["top"]
    return Published(
        lambda: result.batches("recommendations", ["user", "rank", "item"]),
        result.schema("recommendations").field("user").type,
        top,
        manifest.counters["item_index"]["ITEMS"],
        f"the lists published for {manifest.day}" if manifest.day else "the published lists",
        items_for_strangers(result)[:top] if {ITEMS, POPULAR_ITEMS} & manifest.tables.keys() else None,
        as_listed(result),
    )


@dataclass(frozen=True)
class LookBack(Job[None]):
    """Notes how well the ``earlier`` result's lists predicted the rows of the day that starts at ``day_start``."""

    parsed: Parsed
    day_start: int
    earlier: Result
    task_bytes: int
    value: str | None

    def splits(self) -> list[None]:
        return [None]

    def map(self, split: None, task: Task) -> Note:
        blocks = [
            one for one in self.parsed.blocks if not one.before_window and one.day_start in (None, self.day_start)
        ]

        returned = whole_returns(self.parsed)

        def pairs() -> Iterator[Pairs]:
            for stored in blocks:
                task.heartbeat()
                rows = LoadedRows.read(self.parsed, stored)
                if returned:
                    rows = rows.where(~returned.follows(ledger_of(self.parsed, stored, stored.read())))
                rows = rows.where(rows.is_goal(self.parsed.events)).liked()
                if stored.day_start is None and rows.times is not None:
                    rows = rows.where(rows.times >= self.day_start)
                yield rows.users, rows.items, rows.values

        lists, goal = published_lists(self.earlier), self.parsed.events.goals
        return lists.measure(pairs, "the next day's rows", self.task_bytes, goal, self.value)


def in_words(report: Evaluation, day: str) -> str:
    """What ``LookBack`` found of that day's lists."""
    own, popular = report["methods"][PUBLISHED], report["methods"].get(POPULAR)
    said = [
        f"The lists of {day} reached an nDCG@{report['top']} of {own['ndcg']:.4f} on this day's rows, for "
        f"{counted(report['users'], 'user')}."
    ]
    if popular:
        gain = f" The gain is {gain_in_words(report['comparison'])}." if report["comparison"] else ""
        said.append(f"The popular items reached {popular['ndcg']:.4f}.{gain}")
    if "value" in report:
        theirs = f", and the popular items {popular['value']:.1%}" if popular else ""
        said.append(f"The lists held {own['value']:.1%} of a value of {report['value']['total']:,.2f}{theirs}.")
    return " ".join(said)
