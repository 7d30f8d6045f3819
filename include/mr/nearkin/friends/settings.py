"""The settings of friend lists."""

from math import isfinite
from typing import Annotated, ClassVar, Literal, NamedTuple, Self

from pydantic import Field, field_validator, model_validator

from nearkin.contract.settings import INPUT, MODEL, MOST_TOP, Code, Paths, Source
from nearkin.formats.conditions import parse_conditions
from nearkin.groups.settings import GroupingSettings
from nearkin.ingest.events.settings import READING, parse_roles
from nearkin.ingest.profiles.settings import PROFILES_HELP

HELD_OUT_SHARE = 0.2
"""The share of the links that is held out, in an evaluation and in choosing the weights."""


class Weights(NamedTuple):
    """What each kind of evidence counts for in a friend's score."""

    links: float = 0.0
    interests: float = 0.0
    profiles: float = 0.0
    followers: float = 0.0
    """What is added to the score of somebody who follows the user."""

    @property
    def uses_matrix(self) -> bool:
        """Whether anything but profiles counts."""
        return bool(self.links or self.interests or self.followers)

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read the text of ``--weights``, such as ``links=1,interests=2``."""
        pairs = [pair.partition("=") for pair in text.split(",")]
        try:
            given = {name.strip().lower(): float(value) for name, _, value in pairs}
            weights = cls(**given)
        except (TypeError, ValueError):
            raise ValueError("write links=1,interests=2,profiles=0.1, leaving out what shouldn't count") from None
        if len(given) < len(pairs) or not any(weights) or not all(isfinite(w) and 0 <= w <= 1e12 for w in weights):
            raise ValueError("give each weight once, from 0 to 1e12, and at least one above 0")
        return weights

    def __str__(self) -> str:
        return ",".join(f"{name}={weight:.12g}" for name, weight in self._asdict().items() if weight)


INTEREST_ROLES = ("user", "item", "weight", "time")
LINK_ROLES = ("user", "friend", "time", "weight")
_ROWS = ("database", "max_bad_rows", *READING)
INTEREST_READING = ("interests", "interest_table", "interest_columns", "interest_where", *_ROWS)
"""The settings that ``read_interests`` depends on."""
LINK_READING = ("links", "link_table", "follows", "follow_table", "link_columns", "link_where", *_ROWS)
"""The settings that ``read_links`` depends on."""


class FriendSettings(GroupingSettings):
    profiles_setting: ClassVar[str] = "profiles"

    profiles: Annotated[Paths, Source(days="snapshot", table="table")] = Field((), description=PROFILES_HELP)
    interests: Annotated[Paths, Source(days="window", table="interest_table")] = Field(
        (), description="Files or folders of user, item and weight, such as play counts."
    )
    links: Annotated[Paths, Source(days="window", table="link_table")] = Field(
        (), description="Files or folders of existing friendships: two users a row, listed one way or both."
    )
    follows: Annotated[Paths, Source(days="window", table="follow_table")] = Field(
        (), description="In place of --links, files or folders of one-way links: a follower and whom they follow."
    )
    links_add_up: Annotated[bool, INPUT] = Field(
        False, description="Count every day's links, even if the days repeat each other as copies of a whole graph do."
    )
    exclude: Annotated[str | None, INPUT, Source()] = Field(
        None, description="File of pairs of users, such as blocks. Neither is offered to the other."
    )
    interest_columns: Annotated[str | None, INPUT] = Field(
        None, description="The interests' columns by name or by number from 1, as in user=A,item=B,weight=C,time=D."
    )
    link_columns: Annotated[str | None, INPUT] = Field(
        None, description="The links' columns by name or by number from 1, as in user=A,friend=B,time=C."
    )
    interest_where: Annotated[Paths, INPUT] = Field((), description="Keep only the interests that pass a comparison.")
    link_where: Annotated[Paths, INPUT] = Field((), description="Keep only the links that pass a comparison.")
    interest_table: Annotated[str | None, INPUT] = Field(None, description="The database's table of interests.")
    link_table: Annotated[str | None, INPUT] = Field(None, description="The database's table of links.")
    follow_table: Annotated[str | None, INPUT] = Field(None, description="The database's table of follows.")

    top: Annotated[int, MODEL] = Field(10, ge=1, le=MOST_TOP, description="Most friends to suggest to each user.")
    ranker: Annotated[Literal["auto", "trees", "none"], MODEL] = Field(
        "auto",
        description="Whether a learned ranker orders the lists. With auto, unless a weighted sum is clearly better.",
    )
    signal: Annotated[Paths, MODEL, Code()] = Field(
        (), description="A further signal for the ranker, as MODULE:CLASS. May be repeated."
    )
    max_lists: Annotated[int | None, MODEL] = Field(
        None, ge=1, le=2**32, description="Put nobody on more than this many lists. Users get their next best instead."
    )
    weights: Annotated[str | None, MODEL] = Field(
        None,
        description="Score by a fixed weighted sum, as in links=1,interests=2. By default scores are learned.",
    )
    repeats: Annotated[Literal["latest", "sum"], MODEL] = Field(
        "latest", description="Whether a repeated interest takes its latest weight, or their sum."
    )
    max_shared: Annotated[int | None, MODEL] = Field(
        None, ge=2, description="Give no score for an item or a friend that more than this many users share."
    )

    @property
    def has_links(self) -> bool:
        return bool(self.links or self.link_table) or self.has_follows

    @property
    def has_follows(self) -> bool:
        return bool(self.follows or self.follow_table)

    @property
    def has_interests(self) -> bool:
        return bool(self.interests or self.interest_table)

    @model_validator(mode="after")
    def _where_has_an_input(self) -> Self:
        """With no profiles to filter, move ``where`` to the filters of the interests and the links."""
        if self.where and not self.has_profiles:
            moved = {name: (*getattr(self, name), *self.where) for name in ("interest_where", "link_where")}
            self.__dict__.update(moved, where=())
        return self

    @field_validator("interest_where", "link_where")
    @classmethod
    def _compare_columns(cls, where: tuple[str, ...]) -> tuple[str, ...]:
        parse_conditions(where)
        return where

    @field_validator("interest_columns")
    @classmethod
    def _names_interest_roles(cls, columns: str | None) -> str | None:
        parse_roles(columns, *INTEREST_ROLES)
        return columns

    @field_validator("link_columns")
    @classmethod
    def _names_link_roles(cls, columns: str | None) -> str | None:
        parse_roles(columns, *LINK_ROLES)
        return columns

    @field_validator("weights")
    @classmethod
    def _names_weights(cls, weights: str | None) -> str | None:
        if weights is not None:
            Weights.parse(weights)
        return weights

    @model_validator(mode="after")
    def _has_evidence(self) -> Self:
        """Require an input, and refuse weights or a ranker that lack theirs."""
        given = {"links": self.has_links, "interests": self.has_interests, "profiles": self.has_profiles}
        if not any(given.values()):
            raise ValueError("give at least one of --profiles, --interests and --links, or --follows")
        if self.has_follows and (self.links or self.link_table):
            raise ValueError("give either --links or --follows: a friendship is a follow each way")
        if self.ranker == "trees" and (self.weights or not self.has_links):
            raise ValueError("--ranker trees learns from --links or --follows, and takes no --weights")
        if self.signal and (self.weights or self.ranker == "none" or not self.has_links):
            raise ValueError(
                "--signal adds to the ranker: give --links or --follows, and no --weights or --ranker none"
            )
        given["followers"] = self.has_follows
        weights = Weights.parse(self.weights) if self.weights else Weights()
        for name, weight in weights._asdict().items():
            if weight and not given[name]:
                raise ValueError(
                    f"--weights gives {name} a weight, but there is no --{name.replace('followers', 'follows')}"
                )
        return self


class FriendEvaluationSettings(FriendSettings):
    test: Annotated[Paths, INPUT, Source()] = Field(
        (), description="Friendships to predict. By default the last 20% of the links by time, or a random 20%."
    )
    seed: Annotated[int, MODEL] = Field(0, ge=0, lt=2**63, description="Chooses the links that are held out.")

    @model_validator(mode="after")
    def _has_truth(self) -> Self:
        if not (self.has_links or self.test):
            raise ValueError("friend lists are measured against real friendships: give --links or --test")
        return self
