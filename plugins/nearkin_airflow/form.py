"""The trigger form, made from a pipeline's settings model."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, get_origin

from airflow.sdk import Param
from pydantic_core import to_jsonable_python

from nearkin.contract.settings import HOUSEKEEPING, INPUT, Code, JobSettings, Secret

REPLACE_RESULT = "replace_result"
_LEADING = ("day", "similarity", "top", "nearest", "groups", "window_days")
_REPLACE_HELP = (
    "A run with changed settings is an experiment, with its own output. Turn this on to replace the pipeline's "
    "result instead. A backfill starts only with “Override parameters on existing runs” ticked, above."
)
_HELP = {
    "day": "The day to compute. If empty, yesterday for a pipeline with a schedule, and no day for one without. "
    "A backfill ignores it, and takes each day of its range that is over.",
    "output": "Folder for an experiment's result. Left as it is, an experiment gets a folder of its own.",
}
_CONNECTION_HELP = "The database's connection. Only those that nearkin.toml names for this pipeline can be chosen."
# Bounds are left to the model: the form would move a number inside them without a word.
_CONSTRAINTS = ("enum", "format", "items")
_COMMAND = r"\bnearkin [a-z]+(?: [^\s,-][^\s,]*)?(?: --[^\s,]+(?: [^\s,-][^\s,]*)?)+"
_COMMAND_OR_OPTION = re.compile(rf"{_COMMAND}|(?<![\w/-])--([a-z]+(?:-[a-z]+)*)")


def form_settings(model: type[JobSettings]) -> dict[str, str | None]:
    return {
        name: section
        for name, section in model.offered().items()
        if name not in model.marked(Secret) | model.marked(Code)
    }


def connection_settings(model: type[JobSettings]) -> set[str]:
    return {secret.connection for secret in model.marked(Secret).values()}


def in_form_words(text: str, model: type[JobSettings]) -> str:
    """Names settings as the form does, where the text names the command's options. A whole command stays as it is."""

    def rename(option: re.Match[str]) -> str:
        name = (option[1] or "").replace("-", "_")
        return name if name in model.model_fields else option[0]

    return _COMMAND_OR_OPTION.sub(rename, text)


def form_params(model: type[JobSettings], values: Mapping[str, Any], connections: Sequence[str]) -> dict[str, Param]:
    """Each field starts from the pipeline's own value. Airflow shows those with no section, and folds the others."""
    schemas, sections = model.model_json_schema()["properties"], form_settings(model)
    inputs = [name for name in model.sources() if sections[name] is None and values.get(name)]
    leading = [name for name in (*_LEADING, *inputs) if name in sections]
    params = {}
    # Headings come in the order of their first fields, and that of the output is the least needed.
    for name in dict.fromkeys([*leading, REPLACE_RESULT, *sorted(sections, key="output".__eq__)]):
        if name == REPLACE_RESULT:
            params[name] = Param(False, _REPLACE_HELP, type="boolean", title=name)
            continue
        field, schema = model.model_fields[name], _flat(schemas[name])
        value = to_jsonable_python(values.get(name, None if field.is_required() else field.default))
        about = _HELP.get(name) or in_form_words(field.description or "", model)
        if name in connection_settings(model):
            schema["enum"], about = [*connections, None], _CONNECTION_HELP
        elif name in (*model.sources(), "output"):
            # Here a database comes through a connection.
            about = about.replace("; or a database URL", "") + " Relative to the root in nearkin.toml."
        if "array" in schema["type"]:
            about = about.replace(" May be repeated.", "") + " One a line."
            # The form would show a list as JSON.
            value = "\n".join(map(str, value)) if value and isinstance(value, list) else value
        if name not in leading:
            schema["section"] = sections[name] or (HOUSEKEEPING if name == "output" else INPUT).title
        params[name] = Param(value, about, title=name, **schema)
    return params


def from_form(model: type[JobSettings], name: str, value: Any) -> Any:
    """A text box's content as the setting's value: a line break ends a value."""
    if not isinstance(value, str):
        return value
    if get_origin(model.model_fields[name].annotation) is tuple:
        return [line.strip() for line in value.splitlines() if line.strip()]
    return value.strip("\r\n")


def _flat(schema: Mapping[str, Any]) -> dict[str, Any]:
    """Airflow's form understands a list of types, but not ``anyOf``. The model checks whatever this leaves out."""
    choices = schema.get("anyOf", [schema])
    kinds = [choice for choice in choices if choice["type"] != "null"]
    types = list(dict.fromkeys(choice["type"] for choice in choices))
    flat: dict[str, Any] = {}
    if len(kinds) == 1:
        flat = {key: kinds[0][key] for key in _CONSTRAINTS if key in kinds[0]}
        if "const" in kinds[0]:
            flat["enum"] = [kinds[0]["const"]]
        if "enum" in flat and "null" in types:
            flat["enum"] = [*flat["enum"], None]
    # One value may be given without a list, and an empty field comes back as null.
    if "array" in types:
        types = ["string", "array", "null"]
    elif len(kinds) > 1 and "string" in types:
        # A number or a word. Given examples, the form shows one line of its first type, and not a box for JSON.
        types.sort(key="string".__ne__)
        flat["examples"] = [word for kind in kinds for word in kind.get("enum", [kind.get("const")]) if word]
    return flat | {"type": types[0] if len(types) == 1 else types}
