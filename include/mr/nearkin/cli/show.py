"""``nearkin show``."""

import json
import sys
from collections.abc import Iterable
from datetime import datetime
from enum import StrEnum
from itertools import islice
from typing import Annotated

import typer

from nearkin.cli.options import ConfigOption, ResultArgument, ResultPipelineOption, load_config, result_folder
from nearkin.cli.terminal import printable, tell
from nearkin.errors import InputError


class Format(StrEnum):
    TEXT = "text"
    TITLES = "titles"
    CSV = "csv"
    JSON = "json"


FORMATS_HELP = "By default titles on a terminal, and otherwise text. json has one object a line."
DayOption = Annotated[
    datetime | None,
    typer.Option(formats=["%Y-%m-%d"], metavar="DAY", help="Which day's result, as YYYY-MM-DD. By default the newest."),
]


def show(
    folder: ResultArgument = None,
    day: DayOption = None,
    user: Annotated[str | None, typer.Option(metavar="ID", help="Print only this user's rows.")] = None,
    item: Annotated[str | None, typer.Option(metavar="ID", help="Print the items that go with this one.")] = None,
    table: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which of the result's tables. By default the main one.")
    ] = None,
    stage: Annotated[str | None, typer.Option(metavar="TASK", help="Print that stage's records instead.")] = None,
    counters: Annotated[bool, typer.Option("--counters", help="Print each stage's counters, as JSON.")] = False,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="Print at most this many lines.")] = None,
    format: Annotated[
        Format | None,
        typer.Option(metavar="NAME", help=f"titles, text, csv or json. {FORMATS_HELP}"),
    ] = None,
    config: ConfigOption = None,
    pipeline: ResultPipelineOption = None,
) -> None:
    """Print a result's lists or tables, or what one stage of its run made."""
    from nearkin.app.printing import record_lines, result_lines
    from nearkin.results.result import Result
    from nearkin.results.selection import Selection

    format = format or (Format.TITLES if sys.stdout.isatty() else Format.TEXT)
    place = result_folder(folder, load_config(config, pipeline), pipeline)
    result = Result.open(place, day.date().isoformat() if day else None)
    if stage is not None and stage not in result.manifest.stages:
        raise InputError(f"There is no stage {stage}. The stages are: {', '.join(result.manifest.stages)}.")
    if counters:
        chosen = {name: values for name, values in result.manifest.counters.items() if stage in (None, name)}
        print_lines([json.dumps(chosen, indent=2)])
        return
    if stage is not None:
        lines = record_lines(result, stage, user, format.value)
    else:
        lines = result_lines(result, Selection(table, user, item, limit, tell=tell), format.value)
    if format == Format.TITLES:
        lines = map(printable, lines)
    has_header = format == Format.CSV
    if print_lines(islice(lines, limit and limit + has_header)) <= has_header:
        whose = f" for the user {user!r}" if user is not None else f" for the item {item!r}" if item is not None else ""
        typer.echo(f"There is nothing to show{whose}.", err=True)


def print_lines(lines: Iterable[str]) -> int:
    count = 0
    for line in lines:
        sys.stdout.write(f"{line}\n")
        count += 1
    sys.stdout.flush()
    return count
