"""A visit that someone makes up on the page, and the list that ``nearkin serve`` would answer it with."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from nearkin.app.serving.answers import Answer
from nearkin.app.serving.items.item_answers import ItemAnswers
from nearkin.app.serving.requests import Request
from nearkin.errors import InputError
from nearkin.formats.ids import spell_id
from nearkin.items.tables import MODEL, SIMILAR_ITEMS
from nearkin.results.result import Result
from nearkin_airflow.page.address import Address
from nearkin_airflow.page.browsing.titles import Titles, titles_for

MOST_STEPS = 30
_MOST_LINES = 20


class Step(NamedTuple):
    event: str
    """Empty for the goal."""
    item: str


class Offered(NamedTuple):
    item: str
    score: float
    reason: str
    before: int | None
    """Its rank before the last step, or 0 if it wasn't listed. None if there is no step."""


@dataclass
class Visit:
    steps: list[Step]
    events: list[str]
    """The kinds that a step may have, the lightest first."""
    event: str
    """Of the next step."""
    takes_users: bool
    offered: list[Offered] = field(default_factory=list)
    matches: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    titles: dict[str, str] = field(default_factory=dict)

    @property
    def text(self) -> str:
        return _text(self.steps)

    def adding(self, item: str) -> str:
        return _text([*self.steps, Step(self.event, item)])

    def removing(self, place: int) -> str:
        return _text(self.steps[:place] + self.steps[place + 1 :])


def visit_of(result: Result, address: Address, signals: Sequence[str]) -> Visit:
    """``signals`` are those from outside that the pipeline itself names."""
    if SIMILAR_ITEMS not in result.manifest.tables:
        raise InputError("Only a result of item recommendations can answer a visit.")
    answers, titles = (
        _answers_for(result, (signals,) if isinstance(signals, str) else tuple(signals)),
        titles_for(result),
    )
    kinds = answers.traits.events
    events = [
        name for _, name in sorted(zip(kinds.weights, kinds.names, strict=True), key=lambda one: (one[0] < 0, one))
    ]
    steps = [Step(*line.partition("=")[::2]) for line in address.visit.splitlines() if "=" in line]
    event = address.event if address.event in events else next(iter(events), "")
    visit = Visit(steps, events, event, MODEL in result.manifest.tables)
    if address.item:
        _add(visit, address.item, titles)
    if len(visit.steps) > MOST_STEPS:
        del visit.steps[:-MOST_STEPS]
        visit.notes.append(f"A visit here keeps its latest {MOST_STEPS} steps.")
    user = address.user if visit.takes_users and address.user else None
    if user and not answers.has_history(user):
        visit.notes.append("This result doesn't know that user, so the visit is a stranger's.")
    top = min(result.manifest.settings["top"], _MOST_LINES)
    now, before = (_answer(answers, user, some, top) for some in (visit.steps, visit.steps[:-1]))
    ranks = {entry["item"]: rank for rank, entry in enumerate(before["items"], 1)}
    visit.offered = [
        Offered(spell_id(item), entry["score"], entry["reason"] or "", ranks.get(item, 0) if visit.steps else None)
        for entry in now["items"]
        for item in [entry["item"]]
    ]
    if skipped := [*now.get("unknown_items", ()), *now.get("unknown_events", ())]:
        visit.notes.append(f"This result doesn't know {', '.join(skipped)}, so such steps count for nothing.")
    visit.titles = titles.of({*visit.matches, *(one.item for one in visit.steps), *(one.item for one in visit.offered)})
    return visit


def _add(visit: Visit, text: str, titles: Titles) -> None:
    """Adds the item that was typed, or offers those that it may mean."""
    is_id = not len(titles.ids) or titles.of([text.strip()])
    matches = [text.strip()] if is_id else titles.search(text)[:_MOST_LINES].to_pylist()
    if len(matches) == 1:
        visit.steps.append(Step(visit.event, matches[0]))
    elif matches:
        visit.matches = matches
    else:
        visit.notes.append("No item has that id, or those words in its title.")


def _answer(answers: ItemAnswers, user: str | None, steps: list[Step], top: int) -> Answer:
    events = [{"item": step.item, "event": step.event} for step in steps]
    (answer,) = answers.recommend([Request.of({"user": user, "events": events, "top": top, "reasons": True})])
    if isinstance(answer, InputError):
        raise answer
    return answer


def _text(steps: Sequence[Step]) -> str:
    """As the address holds them. No id has a line break, and ``--events`` gives no event a name with ``=``."""
    return "\n".join(f"{step.event}={step.item}" for step in steps)


def _answers_for(result: Result, signals: tuple[str, ...]) -> ItemAnswers:
    manifest = result.manifest
    kept = _kept(str(result.output), manifest.published, manifest.erased_users, *manifest.keys.values(), signals)
    if not kept:
        kept.append(ItemAnswers(result, signals, with_lists=False))
    return kept[0]


@lru_cache(maxsize=2)
def _kept(*result: Any) -> list[ItemAnswers]:
    """The place where one result's model is remembered."""
    return []
