"""Five weeks of a pipeline's days, and what became of each."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import Literal, Self

from nearkin_airflow.page.health import is_unsettled
from nearkin_airflow.page.results import Results
from nearkin_airflow.page.runs import Runs

_LENGTH = 35
State = Literal["published", "flagged", "withdrawn", "damaged", "failed", "under way", "missing", "none"]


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
        if not (known := sorted({*results.days, *tried, *filter(None, results.withdrawn_days)})):
            return None
        first, last = known[0], max(known[-1], due)
        end = date.fromisoformat(last)
        end += timedelta(6 - end.weekday())
        end -= timedelta((end - date.fromisoformat(min(max(shown or last, first), last))).days // _LENGTH * _LENGTH)
        days = [end - timedelta(back) for back in reversed(range(_LENGTH))]
        damaged = results.damaged(map(str, days))
        # A stray run for a day long ago doesn't make the days since then due.
        first_due = min(results.days, default=min(last, due))
        return cls(
            {
                day: "damaged" if str(day) in damaged else _state(str(day), results, runs, first_due <= str(day) <= due)
                for day in days
            },
            [str(day) for day in days if first <= str(day) <= last],
            max((day for day in known if day < str(days[0])), default=None),
            min((day for day in (*known, last) if day > str(end)), default=None),
        )


def _state(day: str, results: Results, runs: Runs, is_due: bool) -> State:
    if (run := runs.by_day.get(day)) and is_unsettled(run, results):
        return "failed" if run.state == "failed" else "under way"
    if manifest := results.manifest(day):
        return "flagged" if manifest.flags else "published"
    return "withdrawn" if day in results.withdrawn_days else "missing" if is_due else "none"
