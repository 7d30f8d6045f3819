"""Guards of an input's newest day, whose faults a long window would hide."""

import math
from collections.abc import Iterator
from datetime import date
from itertools import pairwise
from statistics import median_low

from nearkin.contract.contents import KnownIds, RecentDays
from nearkin.runs.guards.findings import Finding, RefusedIn
from nearkin.runs.guards.nights import Recent
from nearkin.units import counted

_THIN, _HEAVY = 1 / 4, 2
# Rows that come twice leave half as many distinct.
_REPEATED = 0.55
_DISTINCT = "distinct share/"
_LEAST_DAYS = 3
_WEEKS_BACK = 4
_STRANGE = 1 / 10
# If this many known ids are expected, chance gives none once in 3,000 days.
_LEAST_EXPECTED_IDS = 8


def judge_rows(days: RecentDays, day: str, recent: Recent, least_rows: int) -> Iterator[Finding]:
    """Flags a day with far too few or too many rows, or with most of them repeated.

    A size is odd only if it is unlike both the recent days and its own weekday, on which a shop may be closed.
    """
    rows, *earlier = days.rows_by_age[: 7 * _WEEKS_BACK + 1] or [0]
    if len(open_days := [count for count in earlier if count]) < _LEAST_DAYS:
        return
    usual = median_low(open_days)
    same_weekday = earlier[6::7] or [usual]
    weekday = median_low([count for count in same_weekday if count] or [0])
    if usual >= least_rows and not _THIN * min(usual, weekday) <= rows <= _HEAVY * max(usual, weekday):
        yield Finding(
            RefusedIn.NO_RUN, f"{day} has {counted(rows, 'row')} of {days.source}, and a usual day has {usual:,}."
        )
    usually_distinct = recent.usual(_DISTINCT + days.source) or 0
    if rows >= least_rows and days.distinct_pairs and days.distinct_pairs < _REPEATED * usually_distinct * rows:
        yield Finding(
            RefusedIn.NO_RUN,
            f"On {day}, {1 - days.distinct_pairs / rows:.0%} of the rows of {days.source} repeat another's ids, and "
            f"usually {1 - usually_distinct:.0%} do. Was a file delivered twice?",
        )


def excess_rows(days: RecentDays, window_days: int | None) -> int:
    """What the heavy days of the window have beyond a usual day's rows."""
    usual = median_low([count for count in days.rows_by_age if count] or [0])
    return sum(count - usual for count in days.rows_by_age[:window_days] if count > _HEAVY * usual)


def measures_of(days: RecentDays) -> dict[str, float]:
    """The share of the day's rows that are distinct. For each column, the share and the number whose id is known."""
    measures = {}
    if days.distinct_pairs:
        measures[_DISTINCT + days.source] = round(days.distinct_pairs / days.rows_by_age[0], 4)
    for role, ids in days.ids.items():
        measures[f"known share/{days.source}/{role}"] = round(_known(ids, 1), 4)
        measures[f"known rows/{days.source}/{role}"] = round(_known(ids, 1) * days.rows_by_age[0])
    return measures


def judge_ids(days: RecentDays, day: str, recent: Recent, days_since_result: int) -> Iterator[Finding]:
    """Finds a day whose ids the earlier days lack, or have in the other column.

    Only days that a published result covered count as earlier, or a refused day would vouch for the next.
    """
    age = max(1, days_since_result)
    if age > _usual_gap(recent) and (unjudged := sum(days.rows_by_age[1:age])):
        said = f"The days since the last result have {counted(unjudged, 'row')} of {days.source} before {day}"
        yield Finding(RefusedIn.NO_RUN, f"{said}, whose ids weren't judged. If a night was refused, mend its input.")
    for role, ids in days.ids.items():
        usual, usual_rows = (recent.usual(f"known {kind}/{days.source}/{role}") for kind in ("share", "rows"))
        if usual is None or usual_rows is None:
            continue
        # A campaign or a bot lowers the share of known ids, and a quiet day their number. Only a fault lowers both.
        expected = (
            min(usual, usual_rows / days.rows_by_age[0]) * sum(days.rows_by_age[age:]) / sum(days.rows_by_age[1:])
        )
        if expected * ids.distinct < _LEAST_EXPECTED_IDS:
            continue
        known, as_other = _known(ids, age), ids.rows_known_as_other / sum(ids.rows_by_age)
        said = f"On {day}, {known:.0%} of the rows of {days.source} have a known {role} id, and usually {usual:.0%} do."
        if role == "item" and known < expected / 2 and as_other > 2 * known:
            yield Finding(
                RefusedIn.NIGHTLY_RUNS, f"{said} {as_other:.0%} have a user's id there: are the columns swapped?"
            )
        elif known < _STRANGE * expected:
            yield Finding(RefusedIn.NIGHTLY_RUNS, f"{said} Are the ids written in a new way?")


def _usual_gap(recent: Recent) -> float:
    """The most days that lay between two recent results, such as seven under a weekly schedule."""
    dates = [date.fromisoformat(night.day) for night in recent.nights if night.day]
    return max(((later - earlier).days for later, earlier in pairwise(dates)), default=math.inf)


def _known(ids: KnownIds, least_age: int) -> float:
    return sum(ids.rows_by_age[least_age:]) / sum(ids.rows_by_age)
