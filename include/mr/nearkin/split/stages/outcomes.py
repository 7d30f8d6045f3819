"""The orders and each user's arm in; the table ``outcomes`` out, and each day's lifts as the report."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from nearkin.arrays import Array, to_arrow
from nearkin.contract.block import Block
from nearkin.contract.context import Context, Facts, Inspection, Record
from nearkin.contract.job import Job, Note
from nearkin.contract.task import Task
from nearkin.errors import InputError
from nearkin.formats.matching import match_places
from nearkin.formats.values import start_of_day
from nearkin.ingest.events.parsed import Parsed, is_timed, joined_ids, shares, times_of
from nearkin.split.arms import Arm
from nearkin.split.outcomes import Outcome, compare, verdict
from nearkin.split.settings import SplitSettings
from nearkin.split.stages.assign import ASSIGNED
from nearkin.split.statistics import Past
from nearkin.storage import Location

_DAY = 86_400 * 10**9
_MOST_DAYS_LATE = 7
_SCHEMA = pa.schema(
    {"arm": pa.string(), "measure": pa.string(), "users": pa.int64()}
    | dict.fromkeys(("mean", "difference", "low", "high"), pa.float64())
)


@dataclass(frozen=True)
class Measure(Job[None]):
    """One task, which holds a few numbers for each user, and one for each user and day with an order in the test."""

    arms: Sequence[Arm]
    assigned: Location
    orders: Parsed
    since: date
    day: date | None
    timezone: str
    measures: tuple[str, ...]
    """The last decides the winner."""
    task_bytes: int

    def splits(self) -> list[None]:
        return [None]

    def map(self, split: None, task: Task) -> Note:
        assigned = Block.read(self.assigned)
        past, by_day = self._sorted_out(assigned.arrow("users"), task)
        days = max(0, (self.day - self.since).days + 1) if self.day else max(by_day, default=0)
        predictor, spent = past.predictor(), np.zeros(len(assigned["arms"]))
        if not len(predictor.known) and (late := min(by_day, default=0) - 1) > _MOST_DAYS_LATE:
            raise InputError(f"The first of --orders is {late:,} days after {self.since}. Check --since.")
        task.count("USERS_WITH_PAST", len(predictor.known))

        def outcomes(measure: str, day: int) -> list[Outcome]:
            return compare(self.arms, assigned["arms"], predictor, measure, spent, day)

        lifts = []
        for day in range(1, days + 1):
            task.heartbeat()
            for users, values in by_day[day]:
                spent[users] += values
            lifts.append({one.arm: one.lift for one in outcomes(self.measures[-1], day)[1:]})
        last = [outcomes(measure, days) for measure in self.measures]
        rows = [asdict(one) for of_arm in zip(*last, strict=True) for one in of_arm]
        with task.create_part("outcomes") as part:
            pq.write_table(pa.Table.from_pylist(rows, _SCHEMA), part)
        task.count("DAYS", days)
        winner, said = (
            verdict(last[-1], days) if days else (None, f"The test has no orders yet: it starts on {self.since}.")
        )
        return {"measure": self.measures[-1], "winner": winner, "verdict": said, "outcomes": rows, "lifts": lifts}

    def _sorted_out(self, everyone: pa.Array, task: Task) -> tuple[Past, dict[int, list[tuple[Array, Array]]]]:
        """What was bought before the test; and by its days, from 1, users with what they spent on that day."""
        past, by_day = Past(len(everyone)), defaultdict[int, list[tuple[Array, Array]]](list)
        start = start_of_day(self.since, self.timezone)
        for ids, times, values in self._rows():
            task.heartbeat()
            users = match_places(ids, everyone)
            # A float, since the span between two times may not fit the integers that they are.
            before, ages = times < start, (start - times.astype(np.float64)) / _DAY
            past.add(users[before], ages[before], values[before])
            users, times, values = users[~before], times[~before], values[~before]
            later = (self.since + timedelta(day) for day in range(int(-ages.min(initial=0)) + 2))
            days = np.searchsorted([start_of_day(day, self.timezone) for day in later], times, side="right")
            for day in np.unique(days).tolist():
                buyers, places = np.unique(users[days == day], return_inverse=True)
                by_day[day].append((buyers, np.bincount(places, values[days == day])))
            task.count("ROWS_IN_TEST", len(users))
        return past, by_day

    def _rows(self) -> Iterator[tuple[pa.Array, Array, Array]]:
        """Users, times and values of purchases and returns, as many at once as fit: each batch indexes all users."""
        orders = self.orders
        # As they are stored, since a return's event need not be one of the input's kinds.
        returns = [replace(stored, arrays=None) for stored in orders.return_blocks]
        for all_blocks, are_returns in ((orders.blocks, False), (returns, True)):
            for some in shares(all_blocks, orders.working_bytes // self.task_bytes + 1):
                blocks = [stored.read() for stored in some]
                ids = joined_ids([block.arrow("users") for block in blocks], orders.user_type)
                times = np.concatenate(list(map(times_of, some, blocks)))
                values = np.concatenate([-abs(_worth(one)) if are_returns else _bought(orders, one) for one in blocks])
                yield ids.filter(to_arrow(values != 0)), times[values != 0], values[values != 0]


def _worth(block: Block) -> Array:
    """Each row's value. Without ``--value`` it is its quantity, or else 1, or -1 if its rating is negative."""
    if name := next((name for name in ("values", "quantities") if name in block), None):
        return block[name].astype(np.float64)
    return np.where(block["ratings"] < 0, -1.0, 1.0) if "ratings" in block else np.ones(len(block.arrow("users")))


def _bought(orders: Parsed, block: Block) -> Array:
    """The same, but 0 for an event that is no purchase."""
    return _worth(block) * (orders.events.is_goal[block["events"]] if "events" in block else 1)


def run(context: Context[SplitSettings]) -> Facts:
    settings, orders = context.settings, Parsed.of(context.work("read_orders"))
    if settings.since is None:
        return {}
    if not is_timed(orders):
        raise InputError(
            "--orders has neither folders of days nor a column of times, so nothing says which came before --since. "
            "Name the column with time= in --columns."
        )
    job = Measure(
        settings.division.arms,
        context.work("assign").file(ASSIGNED),
        orders,
        settings.since,
        settings.day,
        settings.timezone,
        ("buyers", "value") if settings.value else ("buyers",),
        context.budget.task_bytes,
    )
    (report,) = context.run(job).mapped
    if context.counter("DAYS") and not context.counter("USERS_WITH_PAST"):
        context.tell(f"--orders has nothing from before {settings.since}. Earlier orders would narrow the intervals.")
    context.tell(report["verdict"])
    return {"report": report}


def records(inspection: Inspection) -> Iterator[Record]:
    """Each day's lifts, with their intervals."""
    for day, lifts in enumerate(inspection.works["outcomes"].facts.get("report", {}).get("lifts", ())):
        yield Record(str(date.fromisoformat(inspection.settings["since"]) + timedelta(day)), lifts)
