"""Answers what a visitor typed, and gives one who typed nothing somewhere to start."""

from dataclasses import dataclass, field
from typing import Any

from nearkin.errors import NearkinError
from nearkin.formats.ids import spell_id
from nearkin.items.tables import SIMILAR_ITEMS
from nearkin.results.result import Result
from nearkin.units import counted
from nearkin_airflow.deployment import Deployment
from nearkin_airflow.page.address import Address
from nearkin_airflow.page.browsing.lists import Line, Panel, list_and_history, list_for, neighbours_of, shown_part
from nearkin_airflow.page.browsing.titles import Titles, titles_for
from nearkin_airflow.page.groups import Group, group_numbered

_SAMPLE_USERS = 8
_MOST_MATCHES = 30
_POPULAR = 10


@dataclass
class Found:
    heading: str = ""
    item: str | None = None
    """The one that it is all about, if any."""
    panels: list[Panel] = field(default_factory=list)
    membership: str = ""
    group: Group | None = None
    notes: list[str] = field(default_factory=list)
    titles: dict[str, str] = field(default_factory=dict)


def look_up(result: Result, address: Address) -> Found:
    found = Found()
    titles, problem = titles_or_problem(result)
    if address.user.strip():
        _user(found, result, titles, address)
    elif address.item.strip() and SIMILAR_ITEMS in result.manifest.tables:
        _item(found, result, titles, address.item)
    elif len(titles.ids):
        lines = [Line(one, []) for one in titles.ids[:_POPULAR].to_pylist()]
        found.panels = [Panel("Most popular items", "item", lines=lines)]
    if address.is_blank:
        found.notes.append("The box was empty. Type what to look for, or pick a sample user.")
    found.notes += filter(None, [problem])
    found.titles = titles.of({*filter(None, [found.item]), *(item for panel in found.panels for item in panel.items)})
    return found


def titles_or_problem(result: Result) -> tuple[Titles, str]:
    try:
        return titles_for(result), ""
    except NearkinError as error:
        return Titles(), str(error)


def sample_users(deployment: Deployment, result: Result) -> list[str]:
    """Evenly spaced among those of the first rows."""
    contents = deployment.pipeline.contents
    assert contents
    rows = next(result.batches(contents.main_table, [contents.compared[0]]), None)
    users = rows.column(0).unique() if rows else []
    count = min(_SAMPLE_USERS, len(users))
    return [spell_id(users[len(users) * step // count].as_py()) for step in range(count)]


def _user(found: Found, result: Result, titles: Titles, address: Address) -> None:
    user, tables = address.user, result.manifest.tables
    if SIMILAR_ITEMS in tables:
        panels = list_and_history(result, user, address.skip)
    else:
        panels = [shown_part(list_for(result, user), address.skip)]
    found.heading, found.panels = f"User {user.strip()}", [one for one in panels if one.lines or one.note or one.length]
    if "groups" in tables:
        for row in result.look_up("groups", "id", user).to_pylist()[:1]:
            found.membership, found.group = _membership(row), group_numbered(result, row["group"])
    if not found.panels and not found.membership:
        found.notes.append("This result has no list for that user. Capitals and leading zeros count in an id.")
    # A title in the box for users is a slip that is easily made.
    if len(found.panels) < 2 and titles.exist and len(matches := titles.search(user)):
        found.panels.insert(0, _matches(matches))


def _membership(row: dict[str, Any]) -> str:
    return f"{'The centre of' if row['centre'] else 'In'} group {row['group']}"


def _item(found: Found, result: Result, titles: Titles, text: str) -> None:
    panels = neighbours_of(result, text)
    if any(panel.lines for panel in panels) or titles.of([text.strip()]):
        found.item, found.panels = text.strip(), panels
        # One item's id may be another's title, as 1984 is.
        if len(namesakes := titles.starting_with(text)):
            found.panels.insert(0, _matches(namesakes, "whose title starts with that id"))
    elif len(matches := titles.search(text)) == 1:
        found.item = matches[0].as_py()
        found.panels = neighbours_of(result, matches[0].as_py())
    elif len(matches):
        found.panels = [_matches(matches)]
    elif titles.exist:
        found.notes.append("No item has that id, or those words in its title. Try fewer words.")
    else:
        found.notes.append("No item has that id. To search by title, give the pipeline the setting catalogue.")


def _matches(ids: Any, how: str = "with those words in the title") -> Panel:
    lines = [Line(one, []) for one in ids[:_MOST_MATCHES].to_pylist()]
    note = f"These are the first {_MOST_MATCHES}. Add a word to find fewer." * (len(ids) > _MOST_MATCHES)
    return Panel(f"{counted(len(ids), 'item')} {how}", "item", lines=lines, note=note)
