"""The settings of item recommendations."""

from datetime import date
from typing import Annotated, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from nearkin.contract.settings import INPUT, MODEL, MOST_TOP, Code, Internal, Paths, Section, Source
from nearkin.formats.conditions import parse_conditions
from nearkin.ingest.events.settings import EventSettings
from nearkin.ingest.settings import option
from nearkin.items.model.definition import AUTO, TUNING, ModelSettings
from nearkin.items.rule_texts import parse_boost, parse_cap

FILTERS = Section("Filters")
RULES = Section("Rules")
BASKETS = Section("Bought together")
FOLDS = ("fold1_", "fold2_", "fold3_")
"""The prefixes of the twins from which the ranker learns."""


class RecommendSettings(ModelSettings, EventSettings):
    catalogue: Annotated[str | None, INPUT, Source(days="snapshot", table="catalogue_table")] = Field(
        None, description="File with a row an item: its id, and any columns that describe it, such as a title and tags."
    )
    catalogue_table: Annotated[str | None, INPUT] = Field(
        None, description="The database's table that holds the catalogue."
    )
    product: Annotated[str | None, INPUT] = Field(
        None, description="The catalogue's column whose value makes items variants of one product, such as sizes."
    )
    profiles: Annotated[str | None, INPUT, Source(days="snapshot")] = Field(
        None, description="File with a row a user: an id, and what is known of them, such as a country or an age."
    )

    ranker: Annotated[Literal["auto", "trees", "none"], MODEL] = Field(
        "auto",
        description="Whether a learned ranker orders the lists. With auto it does under --similarity auto, "
        "unless it is clearly worse than the model alone.",
    )
    predict: Annotated[Literal["auto", "days", "next"], MODEL] = Field(
        "auto",
        description="What users do in the coming days, or at their very next step. auto takes next for short visits.",
    )
    describe: Annotated[str | None, MODEL] = Field(
        None,
        description="The catalogue's columns that say what an item is like, or none. By default not stock or prices.",
    )
    signal: Annotated[Paths, MODEL, Code()] = Field(
        (), description="A further signal for the ranker, as MODULE:CLASS. May be repeated."
    )
    top: Annotated[int, MODEL] = Field(10, ge=1, le=MOST_TOP, description="Most items to recommend to each user.")
    repeats: Annotated[Literal["latest", "sum"], MODEL] = Field(
        "latest", description="Whether a repeated user and item keeps its latest rating, or their sum."
    )
    min_prefs: Annotated[int, MODEL] = Field(1, ge=1, description="Leave out users with fewer items than this.")
    max_prefs: Annotated[int | None, MODEL] = Field(
        None, ge=1, description="Leave out users with more items than this, such as robots and tills."
    )
    fallback: Annotated[bool, MODEL] = Field(
        False, description="Fill short lists with popular items, marked so, and publish those for unknown users."
    )

    users: Annotated[str | None, FILTERS, Source()] = Field(
        None, description="File of user ids, one a line: only they get lists. A path may hold {day}."
    )
    items: Annotated[str | None, FILTERS, Source()] = Field(
        None, description="File of item ids, one a line: only they are recommended. A path may hold {day}."
    )
    exclude: Annotated[str | None, FILTERS, Source()] = Field(
        None, description="File of user and item pairs never to recommend. A path may hold {day}."
    )

    only: Annotated[Paths, RULES] = Field(
        (), description="Offer only the items whose row in the catalogue passes, such as 'stock>0'. May be repeated."
    )
    at_most: Annotated[Paths, RULES] = Field(
        (), description="Most items of a list that may share a value of a column, as in brand=2. May be repeated."
    )
    boost: Annotated[Paths, RULES] = Field(
        (), description="Multiply the scores of the items that pass, as in 'margin>0.3:1.5'. May be repeated."
    )
    max_repurchases: Annotated[float | None, RULES] = Field(
        None, ge=0, le=1, description="With --keep-owned: the largest share of a list that its user may have already."
    )
    shelves: Annotated[str | None, RULES] = Field(
        None, description="Also give each user a list for each value of this column, such as a department."
    )
    has_rules: Annotated[bool, Internal()] = False
    """Whether lists differ from the model's own. A stage that needs to know no more is reused when a rule changes."""
    likens: Annotated[bool, Internal()] = False
    """Whether similar items lean on the catalogue. A stage that needs to know no more is reused when that changes."""

    min_baskets: Annotated[int, BASKETS] = Field(3, ge=1, description="Least number of baskets that a pair must share.")
    max_basket: Annotated[int, BASKETS] = Field(
        200, ge=2, le=100_000, description="Leave out baskets with more items than this, such as a wholesaler's."
    )

    retune_days: Annotated[int, TUNING] = Field(
        7,
        ge=1,
        description="For how many days the model that auto chose and the ranker's trees are kept. 1 renews them daily.",
    )
    min_ndcg: Annotated[float | None, TUNING] = Field(
        None, ge=0, le=1, description="Quality gate: publish only if the model reaches this nDCG on held-out ratings."
    )

    @field_validator("only", "at_most", "boost")
    @classmethod
    def _well_written(cls, texts: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        given = tuple(text for text in texts if text.strip())
        if info.field_name == "only":
            parse_conditions(given)
        else:
            for text in given:
                (parse_cap if info.field_name == "at_most" else parse_boost)(text)
        return given

    @model_validator(mode="after")
    def _rules_have_what_they_need(self) -> Self:
        for name in ("only", "at_most", "boost", "shelves", "describe", "product"):
            if getattr(self, name) and not (self.catalogue or self.catalogue_table):
                raise ValueError(f"{option(name)} names a column of the catalogue: give --catalogue")
        if self.max_repurchases is not None and not self.keep_owned:
            raise ValueError("lists hold no repurchases to cap without --keep-owned")
        if self.signal and not self.may_rank:
            raise ValueError("--signal adds to the ranker: give --similarity auto, or --ranker trees")
        capped = self.max_repurchases is not None
        ruled = self.only or self.at_most or self.boost or self.product
        self.__dict__["has_rules"] = bool(ruled or self.items is not None or capped)
        self.__dict__["likens"] = bool(self.catalogue or self.catalogue_table) and self.may_rank
        return self

    @property
    def may_rank(self) -> bool:
        return self.ranker == "trees" or (self.ranker == "auto" and self.similarity == AUTO and self.scoring == "sum")


class EvaluateSettings(RecommendSettings):
    test: Annotated[Paths, INPUT, Source()] = Field(
        (), description="Held-out rows to predict, laid out like the input. By default the input is split."
    )
    seed: Annotated[int, INPUT] = Field(0, ge=0, lt=2**32, description="Decides a split that isn't by time.")
    split: Annotated[Literal["auto", "random", "next"], INPUT] = Field(
        "auto",
        description="What is held out: the last rows if there are times, random items, or each user's last item.",
    )
    cut: Annotated[tuple[date, ...], INPUT] = Field(
        (), description="Learn from the rows before this day, and predict those up to the next cut. May be repeated."
    )

    @field_validator("cut")
    @classmethod
    def _in_order(cls, cut: tuple[date, ...]) -> tuple[date, ...]:
        return tuple(sorted(set(cut)))

    @model_validator(mode="after")
    def _one_split(self) -> Self:
        if bool(self.test) + bool(self.cut) + (self.split != "auto") > 1:
            raise ValueError("give only one of --test, --cut and --split")
        return self
