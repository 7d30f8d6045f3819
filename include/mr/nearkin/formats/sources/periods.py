"""Writes the ends of a run's period as a table stores its times, so that the table can skip the other rows."""

import re
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

from nearkin.formats.table import Period
from nearkin.formats.times import epochs_a_second

# Text may name any zone, and two zones are up to 26 hours apart.
_ZONE_SLACK = timedelta(2)


def stored_ends(period: Period, examples: Sequence[Any], time_format: str | None) -> tuple[Any, Any] | None:
    """The start, if it has one, and the stop. None if a column with these first values doesn't sort by time."""
    if (stop := _stored(period.stop, _ZONE_SLACK, period, examples, time_format)) is None:
        return None
    return period.start and _stored(period.start, -_ZONE_SLACK, period, examples, time_format), stop


def _stored(midnight: datetime, slack: timedelta, period: Period, examples: Sequence[Any], form: str | None) -> Any:
    if not examples:
        return None
    if all(isinstance(value, datetime) for value in examples):
        return midnight.astimezone(UTC) if examples[0].tzinfo else midnight.replace(tzinfo=None)
    if all(isinstance(value, date) for value in examples):
        return midnight.date()
    if form not in (None, "epoch"):
        return None
    if all(isinstance(value, str) and re.match(r"\d{4}-\d\d-\d\d", value) for value in examples):
        return (midnight + slack).date().isoformat()
    if not all(isinstance(value, int | float | Decimal) for value in examples):
        return None
    if period.digits:
        return int(f"{midnight:%Y%m%d%H%M%S}"[: period.digits])
    units = {epochs_a_second(float(value)) for value in examples}
    return int(midnight.timestamp()) * units.pop() if len(units) == 1 else None
