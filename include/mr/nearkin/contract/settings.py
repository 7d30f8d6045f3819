"""The settings that every pipeline has. One typed model feeds the command line, the file and the trigger form."""

import codecs
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Annotated, Any, Literal, Self, TypeVar
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator, model_validator

from nearkin.contract.engine_kinds import DEFAULT_ENGINE, ENGINES, EngineName
from nearkin.contract.inputs import Notation
from nearkin.errors import InputError
from nearkin.units import parse_bytes

MOST_TOP = 10_000
_LEAST_MEMORY = "64M"
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "spaces": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class Source:
    """Marks a setting that names input paths. Their files are listed once a run, and fingerprinted.

    A run with a day reads a folder of days as a ``window`` of them or as that day's ``snapshot``.
    In any path, ``{day}`` stands for the run's day, and is waited for.
    """

    days: Literal["window", "snapshot"] | None = None
    table: str | None = None
    """The setting that may name a database's table in place of the files."""
    results: bool = False
    """Whether its paths are other outputs. Each stands for the manifest of its result for the run's day."""


@dataclass(frozen=True)
class Section:
    """Marks the heading under which a setting appears in ``--help`` and in the trigger form."""

    title: str


@dataclass(frozen=True)
class Secret:
    """Marks a ``SecretStr`` that holds a database's URL. It is never saved, and is not on the trigger form.

    In Airflow each task fills it from the connection whose id is in the setting named here.
    """

    connection: str


@dataclass(frozen=True)
class Code:
    """Marks a setting that names classes to import, as ``MODULE:CLASS``. Their packages' files are fingerprinted.

    It is not on the trigger form, since who may start a run needn't be allowed to choose what code it runs.
    """


@dataclass(frozen=True)
class Internal:
    """Marks a setting that Nearkin fills in, and that is neither an option nor on the trigger form."""


Mark = TypeVar("Mark")

INPUT = Section("Input")
MODEL = Section("Model")
DAYS = Section("Days")
RESOURCES = Section("Resources")
GUARDS = Section("Guards")
HOUSEKEEPING = Section("Housekeeping")

Paths = Annotated[tuple[str, ...], BeforeValidator(lambda value: (value,) if isinstance(value, str) else value)]
IdType = Literal["auto", "int", "string"]
Header = Literal["auto", "yes", "no"]


class JobSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)

    output: str = Field(min_length=1, description="Folder for the result: new, empty, or written by Nearkin.")

    header: Annotated[Header, INPUT] = Field("auto", description="Whether text files start with the columns' names.")
    delimiter: Annotated[str | None, INPUT] = Field(
        None,
        description="What separates values in text files, such as ';', tab or space. By default each file shows it.",
    )
    sheet: Annotated[str | None, INPUT] = Field(None, description="The sheet to read, if a workbook has several.")
    encoding: Annotated[str, INPUT] = Field("utf-8", description="Encoding of text files, such as cp1252 or utf-16.")
    decimal: Annotated[Literal["auto", "point", "comma"], INPUT] = Field(
        "auto", description="The decimal mark. With auto, each file's first rows must show it."
    )
    time_format: Annotated[str | None, INPUT] = Field(
        None,
        description="How times are written, if unclear: a pattern such as %d/%m/%Y, or epoch, or spreadsheet.",
    )
    max_bad_rows: Annotated[int, INPUT] = Field(
        0,
        ge=0,
        le=100_000,
        description="Set this many bad rows aside, in each input or day, before stopping at the next.",
    )
    id_type: Annotated[IdType, INPUT] = Field(
        "auto", description="Type of the ids. With auto, text ids are integers only if every one is a plain integer."
    )
    drop_users: Annotated[str | None, INPUT, Source()] = Field(
        None, description="File of user ids, one a line, to remove from the input."
    )

    day: Annotated[date | None, DAYS] = Field(None, description="The day to compute, as YYYY-MM-DD.")
    window_days: Annotated[int | None, DAYS] = Field(
        None, ge=1, le=36_500, description="Days of ratings to use, ending at the day. By default all up to it."
    )
    day_pattern: Annotated[str, DAYS] = Field("dt=%Y-%m-%d", description="How the input's day folders are named.")
    ready: Annotated[Literal["success", "exists"], DAYS] = Field(
        "success", description="Whether a day is complete once it holds _SUCCESS, or once it exists."
    )
    timezone: Annotated[str, DAYS] = Field("UTC", description="Time zone of days, and of times that name none.")

    engine: Annotated[EngineName, RESOURCES] = Field(DEFAULT_ENGINE, description="Where the stages run.")
    threads: Annotated[int | None, RESOURCES] = Field(
        None, ge=1, le=4096, description="Tasks that run at once. By default one a core."
    )
    partitions: Annotated[int | None, RESOURCES] = Field(
        None,
        ge=1,
        le=10_000,
        description="Divide each job into at least this many tasks. By default as the input needs.",
    )
    memory: Annotated[str | None, RESOURCES] = Field(
        None, description="Memory budget, such as 512M or 2G. By default half of the machine's or container's."
    )
    max_hours: Annotated[float, RESOURCES] = Field(
        6, gt=0, description="Refuse a stage that is estimated to take longer than this."
    )

    force: Annotated[bool, GUARDS] = Field(False, description="Publish even a result that a guard refuses.")
    min_users_share: Annotated[float, GUARDS] = Field(
        0.5, ge=0, le=1, description="Refuse a result that serves less than this share of the usual users."
    )
    min_rows_share: Annotated[float, GUARDS] = Field(
        0.5, ge=0, le=1, description="Refuse a result made from less than this share of an input's usual rows."
    )
    guard_from: Annotated[int, GUARDS] = Field(
        100, ge=1, description="Judge only results that usually have this many users, or rows."
    )

    keep_work_hours: Annotated[float, HOUSEKEEPING] = Field(
        72, ge=0, description="How long the stages' files stay in the output's _work after their last use."
    )
    keep_results_days: Annotated[int | None, HOUSEKEEPING] = Field(
        None, ge=1, description="Keep only this many days of results, counted back from the newest. By default all."
    )
    keep_replaced: Annotated[int, HOUSEKEEPING] = Field(
        2, ge=0, le=100, description="How many replaced results are kept, for nearkin rollback."
    )

    @model_validator(mode="after")
    def _names_classes(self) -> Self:
        for text in (text for name in self.marked(Code) for text in getattr(self, name)):
            module, _, kind = text.partition(":")
            if not all(word.isidentifier() for word in (*module.split("."), kind)):
                raise ValueError(f"write {text!r} as MODULE:CLASS, as in shop.signals:Season")
        return self

    @field_validator("memory")
    @classmethod
    def _enough_memory(cls, memory: str | None) -> str | None:
        if memory is not None and parse_bytes(memory) < parse_bytes(_LEAST_MEMORY):
            raise ValueError(f"give at least {_LEAST_MEMORY}")
        return memory

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            "".encode(encoding)
        except LookupError:
            raise ValueError("give a text encoding that Python knows, such as cp1252, latin-1 or utf-16") from None
        return codecs.lookup(encoding).name.removesuffix("-sig")

    @field_validator("delimiter")
    @classmethod
    def _can_separate(cls, delimiter: str | None) -> str | None:
        if delimiter is not None and (not delimiter or set(delimiter) & set('"\r\n\0')):
            raise ValueError("give the characters between values, or tab or space, but no quote or line break")
        return delimiter

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, timezone: str) -> str:
        try:
            ZoneInfo(timezone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError("give an IANA time zone, such as Europe/Berlin") from None
        return timezone

    @field_validator("day_pattern")
    @classmethod
    def _names_one_day(cls, pattern: str) -> str:
        if sorted(piece[:1] for piece in pattern.split("%")[1:]) != ["Y", "d", "m"]:
            raise ValueError("use %Y, %m and %d once each, as in dt=%Y-%m-%d")
        if {"", ".", ".."} & set(pattern.split("/")):
            raise ValueError("name folders below the input, as in year=%Y/month=%m/day=%d")
        return pattern

    @field_validator("day", mode="before")
    @classmethod
    def _no_epoch_days(cls, day: Any) -> Any:
        return date.fromisoformat(str(day)) if isinstance(day, str | int) else day

    @model_validator(mode="after")
    def _window_has_an_end(self) -> Self:
        if self.window_days is not None and self.day is None:
            raise ValueError("a window of days needs the day at which it ends: give --day")
        return self

    @property
    def in_process(self) -> bool:
        return ENGINES[self.engine].in_process

    @property
    def first_day(self) -> date | None:
        """Of the window, if it has a start."""
        return self.day - timedelta(self.window_days - 1) if self.day and self.window_days else None

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError(describe_invalid(error)) from None

    @classmethod
    def marked(cls, kind: type[Mark]) -> dict[str, Mark]:
        fields = cls.model_fields.items()
        return {name: mark for name, field in fields for mark in field.metadata if isinstance(mark, kind)}

    @classmethod
    def sources(cls) -> dict[str, Source]:
        return cls.marked(Source)

    @classmethod
    def offered(cls) -> dict[str, str | None]:
        """The settings that users give, each with its heading, the most wanted first."""
        titles = {name: section.title for name, section in cls.marked(Section).items()}
        late = [section.title for section in (INPUT, DAYS, RESOURCES, GUARDS, HOUSEKEEPING)]

        def place(name: str) -> tuple[int, bool]:
            title = titles.get(name)
            return -2 if title is None else late.index(title) if title in late else -1, name in JobSettings.model_fields

        names = sorted(cls.model_fields.keys() - cls.marked(Internal), key=list(cls.model_fields).index)
        return {name: titles.get(name) for name in sorted(names, key=place)}

    @property
    def notation(self) -> Notation:
        delimiter = _DELIMITER_NAMES.get(self.delimiter or "", self.delimiter)
        return Notation(self.encoding, self.decimal, self.time_format, delimiter, self.sheet)

    def paths(self, source: str) -> tuple[str, ...]:
        value = getattr(self, source)
        return (value,) if isinstance(value, str) else value or ()

    @classmethod
    def with_path(cls, name: str, text: str, change: Callable[[str], str]) -> str:
        """One value of a path setting with its path changed. A model whose values hold more overrides this."""
        return change(text)


def bad_rows_table(source: str) -> str:
    return "bad_rows" if source == "input" else f"bad_{source}"


def describe_invalid(error: ValidationError) -> str:
    """One line a problem, naming the setting and its value."""
    lines = []
    for problem in error.errors():
        name = ".".join(str(step) for step in problem["loc"])
        reason = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            lines.append(f"There is no setting named {name}.")
        elif problem["type"] == "missing":
            lines.append(f"The setting {name} is required.")
        elif isinstance(problem["input"], dict) and name:
            lines.append(f"In {name}, {reason[0].lower()}{reason[1:]}.")
        elif name:
            lines.append(f"The setting {name} can't be {problem['input']!r}: {reason[0].lower()}{reason[1:]}.")
        else:
            lines.append(f"{reason[0].upper()}{reason[1:]}.")
    return "\n".join(lines)
