"""The arms' results and the orders in; the table ``arms`` out, with everyone whom any of them knows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from nearkin.arrays import to_arrow, to_numpy
from nearkin.contract.block import Block
from nearkin.contract.context import Context, Facts, Inspection, Record
from nearkin.contract.inputs import InputFile
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.formats.columns.id_list import IdList
from nearkin.formats.matching import keys_of, matches, text_array
from nearkin.formats.writers.parquet import TableWriter, table_schema
from nearkin.ingest.events.parsed import Parsed, joined_ids
from nearkin.results.result import Result
from nearkin.split.arms import Division
from nearkin.split.results import arms_of, known_users, results_of, shared_type, typed, way_to
from nearkin.split.settings import SplitSettings
from nearkin.split.statistics import are_sizes_off

ASSIGNED = "assigned"
"""A block of ``users`` in id order, and the positions of their ``arms``."""
_ROWS_AT_ONCE = 1 << 17
_LEAST_MATCHED = 0.1


@dataclass(frozen=True)
class Assign(Job[None]):
    division: Division
    results: list[Result]
    orders: Parsed
    dropped: Sequence[InputFile]

    def splits(self) -> list[None]:
        return [None]

    def map(self, split: None, task: Task) -> Note:
        known = [known_users(result) for result in self.results]
        if self.orders.blocks:
            blocks = (replace(stored, arrays=None) for stored in (*self.orders.blocks, *self.orders.return_blocks))
            some = [stored.read().arrow("users").unique() for stored in blocks]
            known.append(joined_ids(some, self.orders.user_type).cast(self.orders.user_type).unique())
        kind = shared_type(users.type for users in known)
        known = [typed(users, kind) for users in known]
        if self.orders.blocks:
            task.count("CUSTOMERS", len(known[-1]))
            task.count("CUSTOMERS_IN_RESULTS", matches(known[-1], pa.concat_arrays(known[:-1])).sum())
        users = pa.concat_arrays(known).unique()
        # The orders may write an id in another way than the results do.
        firsts = np.unique(to_numpy(keys_of(users).dictionary_encode().indices), return_index=True)[1]
        users = users.take(to_arrow(firsts)).sort()
        users = users.filter(to_arrow(~IdList(self.dropped).holds(users)))
        arms, labels = arms_of(self.division, users), text_array(arm.label for arm in self.division.arms)
        schema = table_schema(user=kind, arm=pa.string())
        with task.create_part("arms") as part, TableWriter(part, schema, keys=["user"]) as table:
            for first in range(0, len(users), _ROWS_AT_ONCE):
                rows = slice(first, first + _ROWS_AT_ONCE)
                table.write(users[rows], labels.take(to_arrow(arms[rows])))
        task.save(ASSIGNED, Block(users=users, arms=arms))
        task.count("USERS", len(users))
        return np.bincount(arms, minlength=len(labels)).tolist()


def run(context: Context[SplitSettings]) -> Facts:
    division, orders = context.settings.division, Parsed.of(context.work("read_orders"))
    results = results_of(context)
    job = Assign(division, results, orders, context.files("drop_users"))
    (sizes,) = context.run(job, on_driver=True).mapped
    context.count("ARMS", len(sizes))
    users, flags = {arm.label: size for arm, size in zip(division.arms, sizes, strict=True)}, []
    if are_sizes_off(sizes, [arm.percent / 100 for arm in division.arms]):
        found = ", ".join(f"{label} has {size:,}" for label, size in users.items())
        flags.append(
            f"The arms' sizes are off: {found} users, for shares of {division.shares}. Either an arm wins far more "
            "newcomers, or its users or orders go missing. Find out which before you trust the outcomes."
        )
    customers, matched = context.counter("CUSTOMERS"), context.counter("CUSTOMERS_IN_RESULTS")
    if matched < _LEAST_MATCHED * min(customers, sum(sizes) - customers + matched):
        flags.append(
            f"The arms' results know only {matched:,} of the {customers:,} customers in --orders. If the orders name "
            "users in another way, the outcomes mean nothing. Check --columns."
        )
    return {
        "report": {
            "users": users,
            "flags": flags,
            "folders": [way_to(one.output.folder, context.output) for one in results],
        }
    }


def records(inspection: Inspection) -> Iterator[Record]:
    arms, assigned = Division.of(inspection.settings).arms, Block.read(inspection.works["assign"].file(ASSIGNED))
    for user, number in zip(assigned.arrow("users").to_pylist(), assigned["arms"].tolist(), strict=True):
        if inspection.concerns(user):
            yield Record(user, arms[number].label)
