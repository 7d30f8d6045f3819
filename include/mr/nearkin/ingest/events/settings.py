"""The settings of whatever reads events."""

from math import isfinite
from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from nearkin.contract.settings import INPUT, Paths, Source
from nearkin.formats.conditions import parse_conditions
from nearkin.ingest.settings import ReaderSettings

READING = ("header", "id_type", "drop_users", "day", "window_days", "timezone", "time_format")
"""The settings that every reader of events declares."""
ROW_READING = ("database", "table", "columns", "events", "goal", "value", "where", "returns", "max_bad_rows", *READING)
"""With those of ``RowSettings``."""
EVENT_READING = ("input", *ROW_READING)
"""All that ``read_ratings`` declares."""

_ROLES = ("user", "item", "rating", "time", "event", "basket")


def parse_roles(text: str | None, *roles: str) -> dict[str, str] | None:
    """``user=A,friend=B`` as a column for each role. The first two roles are required."""
    if text is None:
        return None
    pairs = [pair.partition("=") for pair in text.split(",")]
    columns = {role.strip().lower(): column.strip() for role, _, column in pairs}
    if len(columns) < len(pairs) or not all(columns.values()) or not {*roles[:2]} <= columns.keys() <= {*roles}:
        example = [f"{role}={letter}" for role, letter in zip(roles, "ABCDEF", strict=False)]
        raise ValueError(f"write {','.join(example[:2])} and, if you have them, {','.join(example[2:])}")
    return columns


def parse_columns(text: str | None) -> dict[str, str] | None:
    return parse_roles(text, *_ROLES)


def parse_events(text: str | None) -> dict[str, float] | None:
    """``view=1,purchase=5`` as each event's weight, by its name in lower case. A name alone weighs 1."""
    if text is None:
        return None
    pairs = [pair.partition("=") for pair in text.split(",")]
    try:
        weights = {name.strip().lower(): float(weight) if equals else 1.0 for name, equals, weight in pairs}
    except ValueError:
        raise ValueError("write each event with its weight, as in view=1,cart=3,purchase=5") from None
    if len(weights) < len(pairs) or "" in weights or not all(isfinite(w) and abs(w) <= 1e12 for w in weights.values()):
        raise ValueError("name each event once, with a weight within ±1e12, as in view=1,cart=3,purchase=5")
    return weights


def parse_goal(text: str | None) -> list[str]:
    """``purchase,subscribe`` as names in lower case."""
    return [] if text is None else [name.strip().lower() for name in text.split(",")]


def parse_value(text: str | None) -> tuple[str, ...]:
    """``Quantity*UnitPrice`` as its columns."""
    columns = () if text is None else tuple(column.strip() for column in text.split("*"))
    if len(columns) > 2 or "" in columns:
        raise ValueError("write COLUMN or COLUMN*COLUMN, as in 'Quantity*UnitPrice'")
    return columns


class RowSettings(ReaderSettings):
    """How rows of ratings or events are read, whichever setting names their files."""

    columns: Annotated[str | None, INPUT] = Field(
        None, description="Columns by name or by number from 1, as in user=A,item=B,rating=C,time=D,event=E,basket=F."
    )
    events: Annotated[str | None, INPUT] = Field(
        None, description="A weight for each event, as in view=1,cart=3,purchase=5. One that isn't named is left out."
    )
    goal: Annotated[str | None, INPUT] = Field(
        None,
        description="The events to predict, and the only ones that make an item had. By default the heaviest.",
    )
    value: Annotated[str | None, INPUT] = Field(
        None, description="What a row is worth, as COLUMN or COLUMN*COLUMN. It is measured, and changes no list."
    )
    returns: Annotated[str | None, INPUT] = Field(
        None,
        description="Which rows take a purchase back, such as 'Quantity < 0'. That item isn't offered again.",
    )

    @field_validator("returns")
    @classmethod
    def _is_condition(cls, returns: str | None) -> str | None:
        return returns if returns and parse_conditions([returns]) else None

    @field_validator("value")
    @classmethod
    def _names_columns(cls, value: str | None) -> str | None:
        parse_value(value)
        return value

    @field_validator("columns")
    @classmethod
    def _names_roles(cls, columns: str | None) -> str | None:
        parse_columns(columns)
        return columns

    @field_validator("events")
    @classmethod
    def _weighs_events(cls, events: str | None) -> str | None:
        parse_events(events)
        return events

    @model_validator(mode="after")
    def _goal_is_weighed(self) -> Self:
        weights = parse_events(self.events)
        for name in parse_goal(self.goal):
            if not name or (weights is not None and weights.get(name, 0) <= 0):
                raise ValueError(f"--goal names the event {name!r}, which needs a weight above 0 in --events")
        return self


class EventSettings(RowSettings):
    input: Annotated[Paths, Source(days="window", table="table")] = Field(
        (),
        description="Files or folders of orders, ratings or events: text, JSON, XML, Parquet, .xlsx, Delta or Iceberg; "
        "or a database URL.",
    )

    @model_validator(mode="after")
    def _has_input(self) -> Self:
        if not (self.input or self.table):
            raise ValueError("the setting input is required: name files of ratings, or a database and its --table")
        return self


def reads_table(settings: RowSettings) -> bool:
    """For ``Stage.volatile``: a table has no fingerprint."""
    return settings.table is not None
