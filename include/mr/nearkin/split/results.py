"""The arms' own results, as the stages of a split test read them."""

import posixpath
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from nearkin.arrays import Array, to_numpy
from nearkin.contract.context import Context
from nearkin.errors import InputError
from nearkin.formats.ids import common_type, type_named
from nearkin.formats.matching import as_text, keys_of
from nearkin.items.tables import ITEMS, UNSERVED
from nearkin.results.manifest import Manifest
from nearkin.results.output import Output
from nearkin.results.result import Result
from nearkin.split.arms import Division
from nearkin.split.settings import SplitSettings
from nearkin.storage import Location, is_url

LISTS = "recommendations"
WITHHELD = "withheld"
"""For the users of a popular arm: what each must not be offered."""


def results_of(context: Context[SplitSettings]) -> list[Result]:
    """A result for each arm, as the plan found it. That of a popular arm is the first folder's."""
    found = {}
    for folder, file in zip(context.settings.paths("arm"), context.files("arm"), strict=True):
        output, manifest = Output(context.locate(folder)), Manifest.read(file.location)
        if manifest is None:
            raise InputError(f"{file.location} changed during the run. Run it again from its start.")
        if manifest.kind != "item_recommendations":
            raise InputError(f"{output} holds {manifest.kind}. An arm is the --output of nearkin recommend.")
        if ITEMS not in manifest.tables:
            raise InputError(f"{output} was made by Nearkin {manifest.nearkin_version}. Run its job again.")
        found[folder] = Result(output, manifest)
    return [found.get(arm.folder) or next(iter(found.values())) for arm in context.settings.division.arms]


def way_to(folder: Location, start: Location) -> str:
    """A relative path where there is one, so that a server which mounts both folders elsewhere still finds it."""
    there, here = str(folder.resolved()), str(start.resolved())
    hosts = [path.split("/")[:3] if is_url(path) else None for path in (there, here)]
    return posixpath.relpath(there, here) if hosts[0] == hosts[1] else there


def users_in(result: Result, table: str) -> pa.Array:
    """The distinct users of a table."""
    batches = result.batches(table, ["user"]) if table in result.manifest.tables else ()
    none = pa.nulls(0, result.schema(LISTS).field("user").type)
    return pa.concat_arrays([none, *(rows["user"].unique() for rows in batches)]).unique()


def known_users(result: Result) -> pa.Array:
    """All whom the result doesn't take for strangers, with a list or without."""
    return pa.concat_arrays([users_in(result, LISTS), users_in(result, UNSERVED)])


def shared_type(kinds: Iterable[pa.DataType]) -> pa.DataType:
    """A type for ids from several results. Text stands for any types that have no other in common."""
    try:
        return type_named(common_type(map(str, kinds)))
    except InputError:
        return pa.string()


def typed(ids: pa.Array, kind: pa.DataType) -> pa.Array:
    return as_text(ids) if kind == pa.string() else ids.cast(kind)


def arms_of(division: Division, users: pa.Array) -> Array:
    """The position of each user's arm. Users may be repeated."""
    encoded = users.dictionary_encode()
    numbers = bytes(division.numbers(keys_of(encoded.dictionary).to_pylist()))
    return np.frombuffer(numbers, np.uint8)[to_numpy(encoded.indices)]
