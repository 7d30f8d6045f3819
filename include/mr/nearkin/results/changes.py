"""How a result differs from the one before it. All but the overlap comes from counters, and that from a sample."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from nearkin.contract.contents import Contents, Figures, share
from nearkin.errors import InputError
from nearkin.formats.matching import as_text, of_type
from nearkin.results.manifest import Manifest
from nearkin.results.result import Result

SAMPLED_ROWS = 8_000
_STRETCHES = 8

Pairs = set[tuple[str, str]]


def figures_of(contents: Contents, manifest: Manifest) -> Figures:
    """Less the users and rows that were erased since."""
    counted = contents.figures(manifest.counters)
    rows = counted.rows - manifest.erased_rows.get(contents.main_table, 0)
    return replace(counted, users=max(0, counted.users - manifest.erased_users + manifest.erased_unserved), rows=rows)


def changes(contents: Contents, result: Result, before: Result | None) -> dict[str, Any]:
    now, then = figures_of(contents, result.manifest), before and figures_of(contents, before.manifest)
    overlap, sampled = None, 0
    if before:
        # A damaged result is a reason to publish the next.
        with suppress(InputError):
            overlap, sampled = _overlap(contents, result, before)
    return {
        "against": before and {"day": before.manifest.day, "published": before.manifest.published},
        **{
            name: {"before": then and getattr(then, name), "now": getattr(now, name)}
            for name in ("users", "coverage", "concentration")
        },
        "overlap": overlap,
        "overlap_users": sampled,
    }


def describe_changes(found: dict[str, Any] | None) -> str | None:
    """One line, if there was a result before."""
    if not found or not found["against"]:
        return None
    said = [f"users {found['users']['before']:,} to {found['users']['now']:,}"]
    if found["overlap"] is not None:
        said.append(f"overlap {found['overlap']:.0%}")
    for name in ("coverage", "concentration"):
        if figures := [f"{value:.1%}" for value in found[name].values() if value is not None]:
            said.append(f"{name} {' to '.join(figures)}")
    return f"Against {found['against']['day'] or 'the last result'}: {', '.join(said)}."


def share_also_in(result: Result, other: Result, table: str, column: str) -> float | None:
    """Of a sample of the ids by which a table is sorted, the share that the other result's table has too."""
    ids = _sampled_ids(result, table, column)
    typed = of_type(ids, other.schema(table).field(column).type)[0]
    found = {
        one for rows in other.rows_with(table, column, typed, [column]) for one in rows[column].unique().to_pylist()
    }
    return share(len(found), len(ids))


def _overlap(contents: Contents, result: Result, before: Result) -> tuple[float | None, int]:
    """The share of what the sampled users are given now that they were given before, and how many they are."""
    if contents.shape == "pairs":
        new, old = (_nearest_pairs(contents, one) for one in (result, before))
        return share(len(new & old), len(new)), len({user for pair in new for user in pair})
    users = _sampled_ids(result, contents.main_table, contents.compared[0])
    new, old = (_given_to(contents, one, users) for one in (result, before))
    in_both = {user for user, _ in new} & {user for user, _ in old}
    new = {pair for pair in new if pair[0] in in_both}
    if contents.shape == "lists":
        return share(len(new & old), len(new)), len(in_both)
    # The numbers of groups mean nothing from one result to the next. What users are given is each other.
    old_group = dict(old)
    stayed, together = Counter((group, old_group[user]) for user, group in new), Counter(group for _, group in new)
    return share(*(sum(size * (size - 1) for size in sizes.values()) for sizes in (stayed, together))), len(in_both)


def _sampled_ids(result: Result, table: str, column: str) -> pa.Array:
    """The distinct ids in a few evenly spaced stretches of rows: reading any others would cost a row group each."""
    rows = 0
    for part in result.parts(table):
        with result.open_part(table, part.name) as file:
            rows += pq.ParquetFile(file).metadata.num_rows
    starts, length = {rows * number // _STRETCHES for number in range(_STRETCHES)}, SAMPLED_ROWS // _STRETCHES
    found, first = [pa.nulls(0, result.schema(table).field(column).type)], 0
    for part in result.parts(table):
        with result.open_part(table, part.name) as file:
            reader = pq.ParquetFile(file)
            for group in range(reader.num_row_groups):
                last = first + reader.metadata.row_group(group).num_rows
                if inside := [start for start in starts if start < last and first < start + length]:
                    ids = reader.read_row_group(group, [column])[column].combine_chunks()
                    found += [ids[max(0, start - first) : start + length - first].unique() for start in inside]
                first = last
    return pa.concat_arrays(found).unique()


def _given_to(contents: Contents, result: Result, users: pa.Array) -> Pairs:
    table, column = contents.main_table, contents.compared[0]
    typed = of_type(users, result.schema(table).field(column).type)[0]
    return _pairs(result.rows_with(table, column, typed, list(contents.compared)))


def _nearest_pairs(contents: Contents, result: Result) -> Pairs:
    found: Pairs = set()
    for rows in result.batches(contents.main_table, list(contents.compared)):
        found |= _pairs([rows[: SAMPLED_ROWS - len(found)]])
        if len(found) == SAMPLED_ROWS:
            break
    return found


def _pairs(batches: Iterable[pa.Table]) -> Pairs:
    columns = ([as_text(column.combine_chunks()).to_pylist() for column in rows.columns] for rows in batches if rows)
    return {pair for users, given in columns for pair in zip(users, given, strict=True)}
