"""The settings of a split test."""

import re
from collections.abc import Callable, Mapping
from datetime import date, timedelta
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from nearkin.contract.settings import Internal, Paths, Source
from nearkin.ingest.events.settings import RowSettings
from nearkin.split.arms import Arm, Division


class SplitSettings(RowSettings):
    name: str = Field(description="The test's name. With a user's id it decides their arm.")
    arm: Annotated[Paths, Source(results=True)] = Field(
        description="LABEL=DIR:PERCENT, where DIR is the output of a run of recommend, or popular for bestsellers. "
        "Give two or more. The first is the one to beat."
    )
    orders: Annotated[Paths, Source(days="window", table="table")] = Field(
        (), description="Files or folders of orders, from well before the test until now; or a database URL."
    )
    since: date | None = Field(None, description="The first day on which users saw their arm's lists, as YYYY-MM-DD.")
    window_days: Annotated[None, Internal()] = None
    """All orders count, before the test and in it."""

    @property
    def division(self) -> Division:
        return Division(self.name, [Arm.parse(text) for text in self.arm])

    @property
    def has_orders(self) -> bool:
        return bool(self.orders or self.table)

    def paths(self, source: str) -> tuple[str, ...]:
        if source != "arm":
            return super().paths(source)
        return tuple(arm.folder for arm in map(Arm.parse, self.arm) if not arm.is_popular)

    @classmethod
    def with_path(cls, name: str, text: str, change: Callable[[str], str]) -> str:
        if name != "arm":
            return change(text)
        try:
            arm = Arm.parse(text)
        except ValueError:
            return text
        return text if arm.is_popular else str(arm._replace(folder=change(arm.folder)))

    @field_validator("name")
    @classmethod
    def _is_plain(cls, name: str) -> str:
        if not re.fullmatch(r"\w[\w.-]*", name):
            raise ValueError("use letters, digits and . _ -, as in spring-2026")
        return name

    @field_validator("since", mode="before")
    @classmethod
    def _no_epoch_start(cls, day: Any) -> Any:
        return cls._no_epoch_days(day)

    @model_validator(mode="after")
    def _divides_everyone(self) -> Self:
        arms = self.division.arms
        if len(arms) < 2 or all(arm.is_popular for arm in arms):
            raise ValueError("give --arm at least twice, and a folder in at least one")
        if len({arm.label for arm in arms}) < len(arms):
            raise ValueError("give each arm a label of its own")
        if (total := sum(arm.percent for arm in arms)) != 100:
            raise ValueError(f"the arms' percents must add up to 100, not {total}")
        return self

    @model_validator(mode="after")
    def _orders_have_a_start(self) -> Self:
        if self.has_orders != bool(self.since) or (self.value and not self.has_orders):
            raise ValueError("outcomes need both --orders and --since, the day on which the test began")
        return self


def moved_users(now: Mapping[str, Any], last: Mapping[str, Any]) -> str | None:
    """Given two results' settings: why the later one would mix up the arms of a running test, if it would."""
    new, old = Division.of(now), Division.of(last)
    has_begun = not (last["since"] and last["day"]) or last["since"] <= str(
        date.fromisoformat(last["day"]) + timedelta(1)
    )
    if not has_begun:
        return None
    if new.name == old.name and new.shares != old.shares:
        return (
            f"The test {old.name} has the arms {old.shares}. With {new.shares}, users would move between arms in "
            "mid-test. Keep the arms, or start a test with a new name."
        )
    if new.name != old.name and now["since"] and now["since"] <= (last["day"] or last["since"] or ""):
        return (
            f"The name {new.name} deals all users anew, but on {now['since']} they were in the arms of {old.name}. "
            "Keep that name, or give the new test's first day in --since."
        )
    return None
