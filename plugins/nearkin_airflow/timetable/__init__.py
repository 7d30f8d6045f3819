"""A schedule on which each run computes the calendar day before it."""

from collections.abc import Iterator
from datetime import date, datetime, timedelta
from typing import Any

import pendulum
from airflow.timetables.base import DagRunInfo, TimeRestriction, Timetable
from airflow.timetables.trigger import CronPartitionTimetable

from nearkin_airflow.timetable.picked_days import picked_days


class NightlyTimetable(CronPartitionTimetable):
    """Airflow's own offset steps back one tick of the cron. That is a week for a weekly schedule, and the same day
    when the clocks skip the tick; and its backfills drop their last day unless the tick is at midnight.
    """

    def __init__(self, cron: str, timezone: str) -> None:
        super().__init__(cron, timezone=timezone, run_immediately=True, key_format="%Y-%m-%d")
        self._arguments = {"cron": cron, "timezone": timezone}
        self._zone = pendulum.timezone(timezone)

    def serialize(self) -> dict[str, Any]:
        return self._arguments

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> Timetable:
        return cls(**data)

    def next_dagrun_info_v2(
        self, *, last_dagrun_info: DagRunInfo | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        last = None
        # An experiment has given up its date, and serves no tick.
        if last_dagrun_info is not None and (start := last_dagrun_info.partition_date) is not None:
            last = last_dagrun_info._replace(run_after=self._served_until(start, last_dagrun_info.run_after))
        tick = super().next_dagrun_info_v2(last_dagrun_info=last, restriction=restriction)
        if tick is None:
            return None
        return self._run_for(tick.run_after.astimezone(self._zone).date() - timedelta(1), tick.run_after)

    def iter_partition_dagrun_infos(self, *, earliest: datetime, latest: datetime) -> Iterator[DagRunInfo]:
        """A backfill: every day from the first to the last that is over. Each run is due when it was asked for."""
        now = pendulum.now("UTC")
        first, last = picked_days(earliest, latest, self._zone)
        last = min(last, now.astimezone(self._zone).date() - timedelta(1))
        for step in range((last - first).days + 1):
            yield self._run_for(first + timedelta(step), now)

    def _served_until(self, partition_date: datetime, run_after: pendulum.DateTime) -> pendulum.DateTime:
        """The moment after which ticks still need a run.

        Airflow's last run is that of the latest day, which may be a backfill's. A tick for an earlier day would never
        become the last, and so would run again at every parse.
        """
        day = partition_date.astimezone(self._zone).date()
        over, next_over = (self._start_of(day + timedelta(step)).subtract(seconds=1) for step in (1, 2))
        if run_after > over:
            return min(run_after, next_over)
        # A run that was due before its day was over must not hold the schedule up.
        return min(over, pendulum.now("UTC"))

    def _run_for(self, day: date, run_after: pendulum.DateTime) -> DagRunInfo:
        return DagRunInfo(
            run_after=run_after, data_interval=None, partition_date=self._start_of(day), partition_key=day.isoformat()
        )

    def _start_of(self, day: date) -> pendulum.DateTime:
        return pendulum.datetime(day.year, day.month, day.day, tz=self._zone).in_timezone("UTC")
