"""Turns a settings model into a command's options, and the options given back into settings."""

from collections.abc import Callable, Collection, Sequence
from inspect import Parameter, Signature
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import typer

from nearkin.app.config import Config
from nearkin.cli.help import with_default
from nearkin.contract.settings import JobSettings, Source
from nearkin.errors import InputError
from nearkin.storage import Location

_FILE_SECTION = "Configuration file"
_MOST_USED_SECTION = "Most used"
_METAVARS = {
    **dict.fromkeys(("where", "link_where", "interest_where", "only", "returns"), "COND"),
    **dict.fromkeys(("columns", "link_columns", "interest_columns"), "ROLES"),
    **dict.fromkeys(("day", "cut", "since"), "DAY"),
    **dict.fromkeys(("time_format", "day_pattern"), "FORMAT"),
    **dict.fromkeys(("events", "weights"), "WEIGHTS"),
    **dict.fromkeys(("shelves", "id", "product", "value"), "COLUMN"),
    **dict.fromkeys(("features", "describe"), "COLUMNS"),
    "arm": "ARM",
    "at_most": "COLUMN=N",
    "boost": "COND:FACTOR",
    "database": "URL",
    "delimiter": "TEXT",
    "goal": "EVENTS",
    "memory": "SIZE",
    "output": "DIR",
    "signal": "MODULE:CLASS",
}
"""What stands for a value in the help, where its type doesn't say enough."""

ConfigOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="A nearkin.toml to take settings from.", rich_help_panel=_FILE_SECTION),
]
PipelineOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="The pipeline in that file. Options overrule its settings.", rich_help_panel=_FILE_SECTION
    ),
]
ResultArgument = Annotated[
    str | None,
    typer.Argument(metavar="DIR", help="The --output of a run. Or give --config and --pipeline."),
]
ResultPipelineOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="The pipeline in that file whose output is meant.", rich_help_panel=_FILE_SECTION
    ),
]


def with_settings(
    model: type[JobSettings], leave_out: Collection[str] = (), most_used: Sequence[str] = ()
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command that takes ``**options`` an option for each setting; ``input`` or ``name`` is its argument.

    An option that isn't given arrives as None, so that the configuration file can supply it. The settings that
    are ``most_used`` come first, under a heading of their own.
    """

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        own = Signature.from_callable(command).parameters.values()
        titles: dict[str, str | None] = dict.fromkeys(most_used, _MOST_USED_SECTION)
        titles |= {name: title for name, title in model.offered().items() if name not in titles}
        parameters = [_parameter(model, name, title) for name, title in titles.items() if name not in leave_out]
        parameters += [one.replace(kind=Parameter.KEYWORD_ONLY) for one in own if one.kind != Parameter.VAR_KEYWORD]
        command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return decorate


def _parameter(model: type[JobSettings], name: str, title: str | None) -> Parameter:
    field = model.model_fields[name]
    many = get_origin(field.annotation) is tuple
    kind: Any = bool if field.annotation is bool else list[str] if many else str
    if name in ("input", "name"):
        info = typer.Argument(metavar=name.upper(), help=field.description)
    else:
        # The values go to the model as text, so that every way of giving a setting is checked alike.
        info = typer.Option(
            metavar=None if kind is bool else _metavar(model, name),
            help=with_default(field.description, None if field.is_required() else field.default),
            rich_help_panel=title,
        )
    return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, info])


def _metavar(model: type[JobSettings], name: str) -> str:
    field = model.model_fields[name]
    annotation = field.annotation
    if name in _METAVARS or any(isinstance(mark, Source) for mark in field.metadata):
        return _METAVARS.get(name, "PATH")
    kinds = (annotation, *get_args(annotation))
    choices = "|".join(choice for kind in kinds if get_origin(kind) is Literal for choice in get_args(kind))
    return "N" if int in kinds else "X" if float in kinds else choices if 0 < len(choices) <= 24 else "NAME"


def load_config(file: Path | None, pipeline: str | None = None) -> Config:
    """With no file there is no root: paths are as the shell would take them."""
    if file is None and pipeline is not None:
        raise InputError("--pipeline names a pipeline of a configuration file. Give --config too.")
    return Config.load(file) if file else Config(root="/")


def result_folder(folder: str | None, config: Config, pipeline: str | None) -> Location:
    """As in a run, a folder that is given overrules the pipeline's."""
    own = config.under_root(config.values(pipeline)["output"]) if pipeline is not None else None
    if not (path := folder or own):
        raise InputError("Name the --output of a run, or give --config and --pipeline.")
    return config.locate(path)


def chosen_values(
    model: type[JobSettings], config: Config, pipeline: str | None, options: dict[str, Any]
) -> dict[str, Any]:
    """The pipeline's settings from the file, with the options given on top."""
    values = {"engine": config.engine}
    if pipeline is not None:
        entry = config.entry(pipeline)
        if not issubclass(entry.pipeline.settings, model) and not issubclass(model, entry.pipeline.settings):
            raise InputError(f"The pipeline {pipeline} is of the kind {entry.kind}, which this command doesn't run.")
        values = config.rooted(entry.pipeline.settings, config.values(pipeline))
    return values | {name: value for name, value in options.items() if value is not None and value != []}
