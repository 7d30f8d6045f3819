"""``nearkin explain``."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from enum import StrEnum
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nearkin.cli.options import ConfigOption, ResultArgument, ResultPipelineOption, load_config, result_folder
from nearkin.cli.show import FORMATS_HELP, DayOption, print_lines
from nearkin.cli.terminal import printable

if TYPE_CHECKING:
    from nearkin.items.explain import Explanation

_SHOWN_FOR_A_LIST = 5


class Format(StrEnum):
    TEXT = "text"
    TITLES = "titles"
    JSON = "json"


def explain(
    folder: ResultArgument = None,
    *,
    user: Annotated[str, typer.Option(metavar="ID", help="Whose list to explain.")],
    item: Annotated[str | None, typer.Option(metavar="ID", help="Explain only this item, in full.")] = None,
    day: DayOption = None,
    format: Annotated[
        Format | None,
        typer.Option(metavar="NAME", help=f"titles, text or json. {FORMATS_HELP}"),
    ] = None,
    config: ConfigOption = None,
    pipeline: ResultPipelineOption = None,
) -> None:
    """Say why each item is on a user's list."""
    from nearkin.formats.writers.text import json_line
    from nearkin.items import explain
    from nearkin.items.view import titled, titles_of
    from nearkin.results.result import Result

    site = load_config(config, pipeline)
    result = Result.open(result_folder(folder, site, pipeline), day.date().isoformat() if day else None)
    with_titles = format == Format.TITLES or (format is None and sys.stdout.isatty())
    name = partial(titled, titles=titles_of(result) if with_titles else {})
    for explanation in explain.explain(result, user, item, site.locate):
        shown = None if item is not None else _SHOWN_FOR_A_LIST
        print_lines(
            [json_line(explanation)] if format == Format.JSON else map(printable, _lines(explanation, shown, name))
        )


def _lines(explanation: Explanation, shown: int | None, name: Callable[[Any], str]) -> Iterator[str]:
    from nearkin.items.explain import in_words

    heading = f"{explanation['rank']}. {name(explanation['item'])}"
    if explanation["fallback"]:
        yield f"{heading}: a popular item, as a fallback"
        return
    yield f"{heading}: score {explanation['score']:.6g}"
    # Signals are few, and each is shown.
    parts = [part for part in explanation["contributions"] if not part["signal"]]
    for part in parts[:shown]:
        yield f"{part['contribution']:>14.6g}  {in_words(part, name)}"
    if rest := parts[shown or len(parts) :]:
        yield f"{sum(part['contribution'] for part in rest):>14.6g}  from {len(rest):,} more"
    for part in explanation["contributions"]:
        if part["signal"]:
            yield f"{part['contribution']:>14.6g}  {in_words(part, name)}"
    if explanation["popularity"]:
        yield f"{explanation['popularity']:>14.6g}  from its popularity"
