"""The settings of groups."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from nearkin.contract.settings import MODEL, Internal, Section
from nearkin.ingest.profiles.settings import SCALE_HELP, ProfileInputSettings, ProfileSettings, Scale

GROUPS = Section("Groups")
MOST_GROUPS = 10_000
# Squares of distances, and their inverses, must be ordinary floats.
LEAST_CUTOFF, MOST_CUTOFF = 1e-150, 1e150
_USUAL_PERCENT = 2.0


class GroupingSettings(ProfileSettings):
    scale: Annotated[Scale, MODEL] = Field("log", description=SCALE_HELP)

    groups: Annotated[int | Literal["auto", "none"], GROUPS] = Field(
        "auto", description="How many groups: a number, auto to choose it from the data, or none to skip them."
    )
    cutoff_percent: Annotated[float, GROUPS] = Field(
        _USUAL_PERCENT,
        gt=0,
        le=100,
        description="The distance within which users count as near, as a percentile of all distances.",
    )
    cutoff: Annotated[float | None, GROUPS] = Field(
        None, ge=LEAST_CUTOFF, le=MOST_CUTOFF, description="That cutoff as a distance, in place of a percentile."
    )
    kernel: Annotated[Literal["gaussian", "cutoff"], GROUPS] = Field(
        "gaussian", description="Whether density weighs every user by distance, or counts those within the cutoff."
    )
    grouped: Annotated[bool, Internal()] = True
    """All that the passes over pairs know of ``groups``, so that another number of groups reuses them."""

    @model_validator(mode="before")
    @classmethod
    def _whether_grouped(cls, values: Any) -> Any:
        return {**values, "grouped": values.get("groups") != "none"}

    @field_validator("groups", mode="before")
    @classmethod
    def _count_or_word(cls, groups: Any) -> Any:
        if groups not in ("auto", "none") and not (str(groups).isdecimal() and 1 <= int(groups) <= MOST_GROUPS):
            raise ValueError(f"give a number from 1 to {MOST_GROUPS:,}, auto or none")
        return groups

    @model_validator(mode="after")
    def _one_cutoff(self) -> Self:
        if self.cutoff is not None and self.cutoff_percent != _USUAL_PERCENT:
            raise ValueError("give either --cutoff or --cutoff-percent, not both")
        return self


class GroupSettings(GroupingSettings, ProfileInputSettings):
    groups: Annotated[int | Literal["auto", "none"], GROUPS] = Field(
        "auto", description="How many groups: a number, or auto to choose it from the data."
    )

    @model_validator(mode="after")
    def _wants_groups(self) -> Self:
        if not self.grouped:
            raise ValueError("--groups none is for nearkin friends; here give a number, or auto")
        return self
