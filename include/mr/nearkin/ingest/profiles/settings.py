"""The settings of whatever reads profiles."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from nearkin.contract.settings import INPUT, MODEL, Paths, Source
from nearkin.ingest.settings import ReaderSettings

Scale = Literal["none", "standard", "log"]
SCALE_HELP = "none keeps features as they are, standard gives each mean 0 and variance 1, and log takes logs first."
PROFILES_HELP = "Files or folders of profiles: text, JSON, XML, Parquet, .xlsx, Delta or Iceberg; or a database URL."


class ProfileSettings(ReaderSettings):
    """What ``preparevectors`` reads. A subclass adds the path setting that ``profiles_setting`` names."""

    profiles_setting: ClassVar[str] = "input"

    id: Annotated[str | None, INPUT] = Field(
        None,
        description="The profiles' id column, by name or number from 1. By default the one named id, or the first.",
    )
    features: Annotated[str | None, INPUT] = Field(
        None, description="The profiles' feature columns, as in Reputation,Views. By default all other numeric ones."
    )

    scale: Annotated[Scale, MODEL] = Field("none", description=SCALE_HELP)

    @property
    def has_profiles(self) -> bool:
        return bool(self.paths(self.profiles_setting) or self.table)

    @property
    def feature_names(self) -> list[str] | None:
        return [name.strip() for name in self.features.split(",")] if self.features else None


class ProfileInputSettings(ProfileSettings):
    """For a command whose arguments are the profiles."""

    input: Annotated[Paths, Source(days="snapshot", table="table")] = Field((), description=PROFILES_HELP)

    @model_validator(mode="after")
    def _has_input(self) -> Self:
        if not self.has_profiles:
            raise ValueError("the setting input is required: name files of profiles, or a database and its --table")
        return self
