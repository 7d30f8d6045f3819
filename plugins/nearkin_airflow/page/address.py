"""All that a page shows is in its address, so it can be shared, and a link changes one thing and keeps the rest."""

from dataclasses import asdict, dataclass
from datetime import date
from typing import Annotated, Any

from fastapi import Depends, Query

from nearkin.formats.ids import LONGEST_ID
from nearkin_airflow.links import page_url
from nearkin_airflow.page.responses import Link, PageError

TABS = {"": "Overview", "look-up": "Look up", "visit": "Visit", "compare": "Compare", "run": "Run details"}
_LIMITED = Query(max_length=LONGEST_ID)
_Text = Annotated[str, _LIMITED]


@dataclass(frozen=True)
class Address:
    pipeline: str
    tab: str = ""
    day: str = ""
    """Empty for the newest."""
    experiment: str = ""
    user: str = ""
    item: str = ""
    """An id, or words of a title."""
    against: str = ""
    """The other result of a comparison."""
    skip: int = 0
    """How many lines of a long list come before those shown."""
    is_blank: bool = False
    """Whether a search box was sent with nothing in it. No link keeps this."""
    visit: str = ""
    """The steps of a made-up visit, a line each."""
    event: str = ""
    """The kind of its next step."""

    def url(self, **changes: Any) -> str:
        query = asdict(self) | {"skip": 0, "is_blank": False} | changes
        path = f"{query.pop('pipeline')}/{query.pop('tab')}".rstrip("/")
        return page_url(path, **{name: str(value) for name, value in query.items() if value})

    def kept(self, *names: str) -> dict[str, str]:
        """The hidden fields of a form that stays on this result."""
        return {name: value for name in ("day", "experiment", *names) if (value := getattr(self, name))}


async def _address(
    dag_id: str,
    tab: str = "",
    day: _Text = "",
    experiment: _Text = "",
    user: Annotated[str | None, _LIMITED] = None,
    item: Annotated[str | None, _LIMITED] = None,
    against: _Text = "",
    skip: Annotated[int, Query(ge=0)] = 0,
    visit: Annotated[str, Query(max_length=32 * LONGEST_ID)] = "",
    event: _Text = "",
) -> Address:
    start = Link(f"Open {dag_id}", page_url(dag_id))
    if tab not in TABS:
        raise PageError(404, "There is no such page", "Check the address, or start again.", start)
    try:
        day = day and date.fromisoformat(day.strip()).isoformat()
    except ValueError:
        raise PageError(400, "That is not a day", f"Write {day} as YYYY-MM-DD, or pick a day.", start) from None
    typed = [text for text in (user, item) if text is not None]
    is_blank = bool(typed) and not "".join(typed).strip()
    user, item = (text if text and text.strip() else "" for text in (user, item))
    return Address(dag_id, tab, day, experiment, user, item, against, skip, is_blank, visit, event)


Addressed = Annotated[Address, Depends(_address)]
