"""Everything that decides a score. Each field is an option too, with this default, these limits and this help."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, create_model, model_validator

from nearkin.contract.settings import MODEL, Section
from nearkin.contract.work import Work
from nearkin.items.model.measures import MEASURES

AUTO = "auto"
RP3BETA = "rp3beta"
"""The measure that ``blend`` adds, and that serves the items beyond ``ease_items``."""
MOST_NEIGHBOURS = 1_000_000
MOST_EASE_ITEMS = 46_000
"""LAPACK counts a matrix's cells in 32 bits."""
TUNING = Section("Tuning")
TUNED = (
    "neighbours",
    "weight",
    "half_life",
    "recency",
    "alpha",
    "beta",
    "ridge",
    "ease_items",
    "blend",
    "popularity",
    "repeat_weight",
)
"""The settings that ``auto`` chooses, unless they are given."""

if TYPE_CHECKING:
    Similarity = str
else:
    Similarity = Literal[*MEASURES, "ease", AUTO]


def _count_or_all(neighbours: Any) -> Any:
    if neighbours not in (None, "all") and not (
        str(neighbours).isdecimal() and 1 <= int(neighbours) <= MOST_NEIGHBOURS
    ):
        raise ValueError(f"give a number from 1 to {MOST_NEIGHBOURS:,}, or all")
    return neighbours


class Model(BaseModel):
    """A measure of similarity, with everything else that decides a score."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    similarity: Annotated[Similarity, MODEL] = Field(
        "cooccurrence",
        description=f"auto tunes the whole model, for the best lists. Or name one: {', '.join(MEASURES)}, ease.",
    )
    neighbours: Annotated[int | Literal["all"], BeforeValidator(_count_or_all), MODEL] = Field(
        100, description="Most similar items to keep for each item: a number, or all."
    )
    weight: Annotated[Literal["rating", "log", "binary"], MODEL] = Field(
        "rating", description="What a rating counts as: itself, ln(1 + rating), or 1."
    )
    half_life: Annotated[float | None, MODEL] = Field(
        None, gt=0, description="Days after which a rating counts half toward recommending its item."
    )
    recency: Annotated[float | None, MODEL] = Field(
        None,
        gt=0,
        le=1,
        description="Each later visit of a user multiplies an item's weight by this. By default 1; for sequence, 0.7.",
    )
    threshold: Annotated[float | None, MODEL] = Field(
        None, description="Least similarity to keep. By default all above 0."
    )
    alpha: Annotated[float, TUNING] = Field(
        1.0, ge=0, le=5, description="For rp3beta: how far busy users are discounted."
    )
    beta: Annotated[float, TUNING] = Field(
        0.5, ge=0, le=5, description="For rp3beta: how far popular items are discounted."
    )
    ridge: Annotated[float, TUNING] = Field(500.0, gt=0, description="For ease: the strength of its regularisation.")
    ease_items: Annotated[int, TUNING] = Field(
        9000,
        ge=2,
        le=MOST_EASE_ITEMS,
        description="For ease: the most items to solve for. It holds 8 bytes a pair of them.",
    )
    blend: Annotated[float, TUNING] = Field(0.0, ge=0, description="Add this multiple of rp3beta's similarities.")
    popularity: Annotated[float, TUNING] = Field(
        0.0, ge=0, description="Add up to this multiple of a user's best score to the most popular items."
    )
    scoring: Annotated[Literal["sum", "average"], MODEL] = Field(
        "sum", description="Sum similarity × rating, or divide that by the similarities to predict a rating."
    )
    keep_owned: Annotated[bool, MODEL] = Field(False, description="Also recommend items that the user already has.")
    repeat_weight: Annotated[float, TUNING] = Field(
        1.0, ge=0, description="How strongly an item recommends itself, if it was only viewed or with --keep-owned."
    )

    has_evidence: bool = False
    """No option: whether the input has events, such as views, that leave their item one that may be offered."""

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "Model":
        """The model that checked settings ask for. A setting that is left open, or absent, takes its default."""
        return cls.model_construct(**given_in(settings))

    @classmethod
    def decided_by(cls, tune: Work) -> "Model":
        """The model that the stage ``tune`` settled on."""
        return cls.of(tune.facts["model"])

    def but(self, **changes: Any) -> Self:
        """A copy with these fields changed."""
        return self.model_copy(update=changes)

    @property
    def options(self) -> str:
        """The command line's way to ask for this model."""
        chosen = {name: value for name, value in self if name == "similarity" or value != _DEFAULTS.get(name, value)}
        return " ".join(
            f"--{name.replace('_', '-')}" + ("" if value is True else f" {value}".removesuffix(".0"))
            for name, value in chosen.items()
        )

    @property
    def measures(self) -> list[str]:
        """The names of the measures whose sums over shared users the model needs."""
        main = RP3BETA if self.similarity == "ease" else self.similarity
        return list(dict.fromkeys([main, RP3BETA] if self.blend else [main]))

    @property
    def step_factor(self) -> float:
        """What an item's weight is multiplied by for each later visit of its user."""
        return self.recency or (0.7 if self.follows_order else 1.0)

    @property
    def follows_order(self) -> bool:
        """Whether one of its measures needs the order of each user's items."""
        return any(MEASURES[name].terms == "steps" for name in self.measures if name in MEASURES)

    @property
    def only_counts(self) -> bool:
        """Whether its similarities are plain counts of shared users, which have a faster path."""
        return self.measures == ["cooccurrence"] and self.half_life is None and self.threshold is None

    @property
    def holds_own(self) -> bool:
        """Whether each item is its own neighbour, so that an item of a user's history can be offered to that user."""
        return self.keep_owned or self.has_evidence

    def own_similarities(self, recent: Any) -> Any:
        """Items' similarities to themselves, given an array of their decayed counts of users."""
        own = recent if self.similarity == "cooccurrence" else recent * 0.0 + 1.0
        return own * self.repeat_weight if self.holds_own else own

    def kept_of(self, item_count: int) -> int:
        """The most neighbours that an item keeps, among this many items."""
        return item_count if self.neighbours == "all" else min(self.neighbours, item_count)


_DEFAULTS = {name: field.default for name, field in Model.model_fields.items() if field.metadata}
MODEL_SETTINGS = tuple(_DEFAULTS)


def given_in(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the settings that are the model's, and that have a value."""
    return {name: settings[name] for name in Model.model_fields if settings.get(name) is not None}


def _as_setting(name: str) -> Any:
    """A field of ``Model`` as a setting: its type and its ``Field``.

    One that ``auto`` tunes starts out empty, even in a form, so that a value equal to the default counts as given.
    """
    field = Model.model_fields[name]
    if name not in TUNED or field.default is None:
        return field.annotation, field
    help_text = f"{field.description} Default: {str(field.default).removesuffix('.0')}, or as auto chooses."
    return Annotated[field.annotation | None, *field.metadata], Field(None, description=help_text)  # type: ignore[operator]


def _fill_unless_auto(values: Any) -> Any:
    """Give the empty settings their defaults, unless ``auto`` is to choose them."""
    return values if values.get("similarity") == AUTO else {**values, **_DEFAULTS, **given_in(values)}


if TYPE_CHECKING:
    ModelSettings = Model
else:
    ModelSettings = create_model(
        "ModelSettings",
        __config__=ConfigDict(defer_build=True),
        __validators__={"fill": model_validator(mode="before")(_fill_unless_auto)},
        **{name: _as_setting(name) for name in MODEL_SETTINGS},
    )
