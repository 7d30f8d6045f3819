"""What may be asked, and each field's limit. JSON, a URL's query and Python's keywords all become these."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from numbers import Real
from typing import Annotated, Any, NotRequired, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    GetPydanticSchema,
    PlainValidator,
    ValidationError,
    WithJsonSchema,
    with_config,
)
from pydantic_core import CoreSchema, core_schema
from typing_extensions import TypedDict

from nearkin.contract.settings import MOST_TOP
from nearkin.errors import InputError
from nearkin.formats.ids import LONGEST_ID, spell_id
from nearkin.items.model.history_job import MOST_ROWS

MOST_IN_CART, MOST_AMONG, MOST_EXCLUDED, MOST_CONDITIONS = 200, 2000, 10_000, 10
MOST_IN_PROFILE = 100
NOBODY = ""
"""In place of a user who must be taken for unknown. No id is empty."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_LATEST = (datetime(2200, 1, 1, tzinfo=UTC) - _EPOCH) // _MICROSECOND * 1000
_UNITS = (10**11, 10**9), (10**14, 10**6), (10**17, 10**3), (_LATEST, 1)
"""Below each bound, the nanoseconds in a number's unit."""


def nanoseconds(moment: datetime) -> int:
    """Since 1970, of a time that has its zone."""
    return (moment - _EPOCH) // _MICROSECOND * 1000 + getattr(moment, "nanosecond", 0)


def _time(value: Any) -> int | datetime:
    """In nanoseconds, unless it names no zone: then the result's applies."""
    with suppress(ValueError):
        if isinstance(value, Real) and not isinstance(value, bool):
            number: Any = getattr(value, "item", lambda: value)()
            for bound, unit in _UNITS:
                if 0 <= number < bound and number * unit < _LATEST:
                    return int(number) * unit + int(round(number % 1 * unit, -3))
        elif isinstance(value, str | date) or hasattr(value, "dtype"):
            moment = value if isinstance(value, datetime) else datetime.fromisoformat(str(value))
            if 1970 <= moment.year < 2200:
                return moment if moment.tzinfo is None else nanoseconds(moment)
    raise ValueError("write a time from 1970 to 2199, as in 2026-03-02T14:05:00Z or as seconds since 1970")


def _spelled(value: Any) -> str:
    if value is None or isinstance(value, Mapping | list | tuple | set):
        raise ValueError("an id is text or a number")
    return spell_id(value)


def _cell(value: Any) -> str:
    """As the cell of a file of profiles would read."""
    parts = value if isinstance(value, list | tuple) else [value]
    if any(isinstance(part, Mapping | list | tuple | set) for part in parts):
        raise ValueError("give text, a number, or a list of those")
    if len(text := "|".join(str(part) for part in parts if part is not None)) > LONGEST_ID:
        raise ValueError(f"a value may have {LONGEST_ID:,} characters")
    return text


def _read_as(json: CoreSchema, python: CoreSchema) -> GetPydanticSchema:
    """JSON must have the right types, while Python may bring numpy's, or a query's text."""
    return GetPydanticSchema(lambda *_: core_schema.json_or_python_schema(json, python))


def _count(least: int) -> GetPydanticSchema:
    return _read_as(*(core_schema.int_schema(ge=least, le=MOST_TOP, strict=strict) for strict in (True, False)))


_ID = core_schema.str_schema(max_length=LONGEST_ID, coerce_numbers_to_str=True)
Id = Annotated[
    str,
    _read_as(_ID, core_schema.no_info_before_validator_function(_spelled, _ID)),
    WithJsonSchema({"anyOf": [{"type": "string", "maxLength": LONGEST_ID}, {"type": "number"}]}),
]
_Name = Annotated[str, Field(max_length=LONGEST_ID)]
_Time = Annotated[
    int | datetime,
    PlainValidator(_time),
    WithJsonSchema({"anyOf": [{"type": "string", "format": "date-time"}, {"type": "number", "minimum": 0}]}),
]
_PLAIN = [{"type": kind} for kind in ("string", "number", "boolean", "null")]
_Cell = Annotated[
    str, PlainValidator(_cell), WithJsonSchema({"anyOf": [*_PLAIN, {"type": "array", "items": {"anyOf": _PLAIN}}]})
]
_Rating = Annotated[
    float, _read_as(*(core_schema.float_schema(ge=-1e9, le=1e9, strict=strict) for strict in (True, False)))
]
_Flag = Annotated[bool, _read_as(*(core_schema.bool_schema(strict=strict) for strict in (True, False)))]


@with_config(ConfigDict(extra="forbid"))
class Event(TypedDict):
    """Something that a user did. By default it is the goal, happened just now, and has the rating 1."""

    item: Id
    event: NotRequired[_Name | None]
    time: NotRequired[_Time | None]
    rating: NotRequired[_Rating | None]


class Limited(BaseModel):
    """The limits that any list of items can be asked for under."""

    model_config = ConfigDict(extra="forbid", frozen=True, cache_strings="keys")

    among: Annotated[list[Id], Field(max_length=MOST_AMONG)] | None = Field(
        None, description="Order these items and no others."
    )
    exclude: list[Id] = Field(default_factory=list, max_length=MOST_EXCLUDED, description="Items to leave out.")
    only: tuple[_Name, ...] = Field(
        (), max_length=MOST_CONDITIONS, description="Conditions on the catalogue, such as price<20."
    )
    shelf: _Name | None = Field(None, description="A value of the run's --shelves column.")
    top: Annotated[int, _count(1)] | None = Field(
        None, description="At most this many. By default the run's --top, or all of among."
    )
    offset: Annotated[int, _count(0)] = Field(0, description="How many to skip, for a later page.")

    @classmethod
    def of(cls, fields: Mapping[str, Any] | bytes) -> Self:
        """From JSON, or from keywords, of which None counts as not given."""
        try:
            if isinstance(fields, bytes):
                return cls.model_validate_json(fields)
            if not isinstance(fields, Mapping):
                raise InputError(f"A request is a dict of its fields, and not {type(fields).__name__}.")
            return cls.model_validate({name: value for name, value in fields.items() if value is not None})
        except ValidationError as invalid:
            raise InputError(cls._complaint(invalid)) from None

    @classmethod
    def _complaint(cls, invalid: ValidationError) -> str:
        error = invalid.errors(include_url=False, include_input=False)[0]
        place = "".join(f"[{part}]" if isinstance(part, int) else f".{part[:40]}" for part in error["loc"])[1:]
        bounds = error.get("ctx", {})
        match error["type"]:
            case "extra_forbidden":
                names = cls.model_fields if len(error["loc"]) == 1 else Event.__annotations__
                return f"There is no field {place!r}. There are: {', '.join(names)}."
            case "too_long":
                return f"{place} may have {bounds['max_length']:,} entries."
            case "greater_than_equal":
                return f"{place} must be at least {bounds['ge']:,.0f}."
            case "less_than_equal":
                return f"{place} may be at most {bounds['le']:,.0f}."
            case "int_parsing" | "int_type" | "int_from_float":
                return f"{place} must be a whole number."
            case "list_type" | "tuple_type":
                return f"{place} must be a list, even if it holds only one."
        return f"{place or 'The request'}: {error['msg'].removeprefix('Value error, ')}."

    def end(self, usual_top: int) -> int:
        """How long a list must be for its page to be cut from it."""
        return self.offset + (self.top or (usual_top if self.among is None else len(self.among)))


class Request(Limited):
    """Asks for a list of recommendations."""

    user: Id | None = Field(None, description="Start from this user's history.")
    events: list[Event] = Field(
        default_factory=list, max_length=MOST_ROWS, description="What happened since, oldest first."
    )
    profile: dict[_Name, _Cell] = Field(
        default_factory=dict, max_length=MOST_IN_PROFILE, description="What is known of a new user, by column."
    )
    reasons: _Flag = Field(False, description="Whether to say in words why each item is listed.")

    def with_cart(self, items: list[str]) -> Self:
        """A cart's items count as the goal, and are never offered to it."""
        events = [Event(item=item) for item in items]
        return self.model_copy(update={"events": events, "exclude": self.exclude + items})


class ItemRequest(Limited):
    """Asks for the items that go with others."""

    items: list[Id] = Field(min_length=1, max_length=MOST_IN_CART, description="The items that the list is for.")


def checked_cart(items: Any) -> list[str]:
    if isinstance(items, str | bytes):
        raise InputError("A cart is a list of items, even if it holds only one.")
    cart = [item if type(item) is str else spell_id(item) for item in items]
    if len(cart) > MOST_IN_CART:
        raise InputError(f"A cart may have {MOST_IN_CART} items, and this has {len(cart):,}. Send the latest.")
    if max(map(len, cart), default=0) > LONGEST_ID:
        raise InputError(f"An id may have {LONGEST_ID:,} characters.")
    return cart
