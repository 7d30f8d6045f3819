"""A result, or a stage's records, as lines of text."""

from collections.abc import Iterator
from importlib import import_module
from types import ModuleType

from nearkin.app.pipelines import PIPELINES
from nearkin.formats.writers import text
from nearkin.results.result import Result
from nearkin.results.selection import Selected, Selection


def select(result: Result, selection: Selection) -> Selected:
    selected: Selected = _view(result).select(result, selection)
    return selected


def result_lines(result: Result, selection: Selection, form: str) -> Iterator[str]:
    table, batches = select(result, selection)
    if form == "titles" and hasattr(_view(result), "titled_lines"):
        yield from _view(result).titled_lines(result, table, batches)
    elif form in ("text", "titles"):
        yield from _view(result).text_lines(table, batches)
    elif form == "csv":
        yield from text.csv_lines(batches, list(result.manifest.tables[table].columns), selection.tell)
    else:
        yield from text.json_lines(batches, list(result.manifest.tables[table].columns))


def _view(result: Result) -> ModuleType:
    return import_module(PIPELINES[result.manifest.kind].view)


def record_lines(result: Result, stage_name: str, user: str | None, form: str) -> Iterator[str]:
    stage = PIPELINES[result.manifest.kind].stage(stage_name)
    if form == "csv":
        yield text.csv_line(["key", "value"])
    for record in stage.load().records(
        result.inspection([name for name in (stage.name, *stage.needs) if name in result.manifest.stages], user)
    ):
        if form == "json":
            yield text.json_line({"key": record.key, "value": record.value})
        elif form == "csv":
            yield text.csv_line([record.key, text.plain(record.value)])
        else:
            yield f"{text.plain(record.key)}\t{text.plain(record.value)}"
