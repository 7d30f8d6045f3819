"""Five weeks of a pipeline's days, and what became of each."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import Literal, Self

from nearkin_airflow.page.health import is_unsettled
from nearkin_airflow.page.results import Results
from nearkin_airflow.page.runs import Runs

_LENGTH = 35
State = Literal["published", "damaged", "failed", "under way", "missing", "none"]


@dataclass(frozen=True)
class Calendar:
    states: dict[date, State]
    """Whole weeks, from a Monday."""
    span: list[str]
    """Those of its days that lie between the pipeline's first and its last."""
    earlier: str | None
    later: str | None
    """The nearest days outside it that have a result or a run."""

    @classmethod
    def around(cls, shown: str, results: Results, runs: Runs) -> Self | None:
        """None if the pipeline has no days. Its weeks are counted back from the last, so a click doesn't move them."""
        due = "" if results.experiment else runs.due_day
        tried = (day for day in runs.by_day if day and (not due or day <= due))
        if not (known := sorted({*results.days, *tried})):
            return None
        first, last = known[0], max(known[-1], due)
        end = date.fromisoformat(last)
        end += timedelta(6 - end.weekday())
        end -= timedelta((end - date.fromisoformat(min(max(shown or last, first), last))).days // _LENGTH * _LENGTH)
        days = [end - timedelta(back) for back in reversed(range(_LENGTH))]
        return cls(
            {day: _state(str(day), results, runs, is_due=first <= str(day) <= due) for day in days},
            [str(day) for day in days if first <= str(day) <= last],
            max((day for day in known if day < str(days[0])), default=None),
            min((day for day in (*known, last) if day > str(end)), default=None),
        )


def _state(day: str, results: Results, runs: Runs, *, is_due: bool) -> State:
    if day in results.days and (not results.manifest(day) or (day == results.days[-1] and results.newest.damage)):
        return "damaged"
    if (run := runs.by_day.get(day)) and is_unsettled(run, results):
        return "failed" if run.state == "failed" else "under way"
    return "published" if day in results.days else "missing" if is_due else "none"
