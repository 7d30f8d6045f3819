"""The run's day's rows in; how well the lists of the day before predicted them out, as its report."""

from collections.abc import Iterator
from datetime import timedelta

from nearkin.contract.context import Context, Facts, Inspection, Record
from nearkin.errors import CancelledError, NearkinError
from nearkin.formats.values import start_of_day
from nearkin.ingest.events.parsed import Parsed, is_timed
from nearkin.items.settings import RecommendSettings
from nearkin.results.output import Output
from nearkin.results.result import Result


def run(context: Context[RecommendSettings]) -> Facts:
    day, parsed = context.settings.day, Parsed.of(context.work("read_ratings"))
    if day is None or not is_timed(parsed) or (before := str(day - timedelta(1))) not in Output(context.output).days():
        return {}
    # A run with no day before it has no time for these imports.
    from nearkin.items.measuring.hindsight import LookBack, in_words

    try:
        earlier, start = Result.open(context.output, before), start_of_day(day, context.settings.timezone)
        job = LookBack(parsed, start, earlier, context.budget.task_bytes, context.settings.value)
        (report,) = context.run(job, on_driver=True).mapped
    except CancelledError:
        raise
    except NearkinError as error:
        # Tonight's lists are no worse for it.
        context.tell(f"The lists of {before} can't be measured: {error}")
        return {}
    if report is None:
        return {}
    context.count("USERS_MEASURED", report["users"])
    context.tell(in_words(report, before))
    return {"report": {"day": before, **report}}


def records(inspection: Inspection) -> Iterator[Record]:
    for method, metrics in inspection.works["hindsight"].facts.get("report", {}).get("methods", {}).items():
        yield Record(method, metrics)
