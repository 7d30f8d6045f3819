"""Whether a pipeline is well, and if not, why and what to do."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime
from typing import Literal

from nearkin.units import counted
from nearkin_airflow.form import in_form_words
from nearkin_airflow.links import airflow_url
from nearkin_airflow.page.address import Address
from nearkin_airflow.page.responses import Link
from nearkin_airflow.page.results import Results
from nearkin_airflow.page.runs import Run, Runs
from nearkin_airflow.page.wording import ago

_MOST_DAYS_LINKED = 7


@dataclass(frozen=True)
class Notice:
    tone: Literal["good", "plain", "busy", "warning", "bad"]
    label: str
    text: str
    links: tuple[Link, ...] = ()
    cause: str = ""
    """In the words of the task or the reader that met it."""

    @property
    def needs_attention(self) -> bool:
        return self.tone in ("warning", "bad")


def notices(results: Results, runs: Runs, address: Address) -> list[Notice]:
    found = [*_of_results(results, runs, address)]
    described = {run.day: run for run in (runs.last, runs.by_day.get(address.day) if address.day else None) if run}
    found += [
        _of_run(run)
        for day, run in described.items()
        if is_unsettled(run, results) or (run.state == "success" and day not in results.withdrawn_days)
    ]
    if results.experiment:
        return found
    dag = (Link("Open the DAG", airflow_url(f"dags/{address.pipeline}")),)
    failed = [day for day, run in runs.by_day.items() if day and run.state == "failed" and is_unsettled(run, results)]
    if failed := sorted({*failed} - {*described}, reverse=True):
        text = f"Runs failed for {counted(len(failed), 'other day')}."
        found.append(Notice("warning", "Failed days", text, _links(address, failed)))
    if runs.is_broken:
        found.append(Notice("bad", "DAG not loading", "Airflow can't load the DAG, so nothing will run.", dag))
    if runs.is_paused:
        found.append(Notice("warning", "Paused", "Nothing will run until the DAG is switched on.", dag))
    return found


def is_unsettled(run: Run, results: Results) -> bool:
    """A failure no longer counts once its day has been published some other way."""
    if run.state != "failed":
        return run.state != "success"
    manifest = results.manifest(run.day) if run.day else results.newest.result and results.newest.result.manifest
    return not (manifest and run.ended and datetime.fromisoformat(manifest.published) > run.ended)


def _of_results(results: Results, runs: Runs, address: Address) -> Iterator[Notice]:
    result, damage = results.newest
    newest = (result and result.manifest.day) or ""
    # Older withdrawals are past, unless the visitor asks for their day.
    withdrawn = sorted(day for day in results.withdrawn_days if day >= newest or (day and day == address.day))
    if damage:
        yield Notice("bad", "Damaged", "The newest result can't be read whole.", cause=damage)
    elif result is None:
        yield _no_result(results, runs, address)
    elif results.experiment:
        yield Notice("plain", "Experiment", f"Published {ago(result.manifest.published)}. No consumer sees it.")
    elif not withdrawn or withdrawn[-1] < max(newest, runs.due_day):
        yield _freshness(result.manifest.day, result.manifest.published, runs)
    yield from (_withdrawal(day, results, runs) for day in reversed(withdrawn[-_MOST_DAYS_LINKED:]))
    if (shown := results.manifest(address.day) if address.day else result and result.manifest) and shown.flags:
        text = f"The result{f' of {shown.day}' if shown.day else ''} was published, but the guards remark on it."
        flags = in_form_words("\n".join(shown.flags), results.deployment.pipeline.settings)
        yield Notice("warning", "Flagged", text, cause=flags)
    if address.day not in ("", *results.days[-1:]) and (damage := results.open(address.day).damage):
        yield Notice("bad", "Damaged", f"The result of {address.day} can't be read whole.", cause=damage)


def _withdrawal(day: str, results: Results, runs: Runs) -> Notice:
    text = f"A rollback withdrew the {f'result of {day}' if day else 'last result'}."
    if day in results.days or (not day and results.newest.result):
        text += " The one that it had replaced stands again."
    elif results.days:
        text += f" The newest result is of {results.days[-1]}."
    run = runs.by_day.get(day)
    exports = () if results.experiment else results.deployment.entry.exports
    if exports:
        text += " An export follows once you clear its task."
    links = (
        [Link("Open the run", run.url), *(Link(one.task, f"{run.url}/tasks/{one.task}") for one in exports)]
        if run
        else []
    )
    return Notice("warning", "Withdrawn", text, tuple(links))


def _no_result(results: Results, runs: Runs, address: Address) -> Notice:
    link = Link("Open the runs", airflow_url(f"dags/{address.pipeline}/runs"))
    if results.experiment:
        return Notice("warning", "No result", "This experiment has published nothing.", () if runs.last else (link,))
    advice = "" if runs.last else " Switch the DAG on, or trigger it."
    return Notice("plain", "No result yet", f"Nothing has been published.{advice}", (link,))


def _freshness(day: str | None, published: str, runs: Runs) -> Notice:
    text = f"The newest result{f' is of {day},' if day else ' was'} published {ago(published)}."
    if not (day and runs.due_day):
        return Notice("good", "Published", text if runs.due_day else f"{text} The pipeline has no schedule.")
    if day >= runs.due_day:
        return Notice("good", "Fresh", text)
    behind = (date.fromisoformat(runs.due_day) - date.fromisoformat(day)).days
    return Notice("warning", f"{counted(behind, 'day')} behind", f"{text} It should be of {runs.due_day}.")


def _of_run(run: Run) -> Notice:
    subject, links = f"The run for {run.day}" if run.day else "The last run", (Link("Open the run", run.url),)
    when = ago(run.ended or run.asked)
    if run.state == "success":
        return Notice("plain", "Succeeded", f"{subject} ended {when}.", links)
    if (obstacle := run.obstacle) is None:
        if run.state == "failed":
            return Notice("bad", "Failed", f"{subject} failed {when}.", links)
        return Notice("busy", run.state.capitalize(), f"{subject} was asked for {when}.", links)
    both, trouble = (*links, Link("Read the log", obstacle.url)), obstacle.trouble
    cause = trouble.message if trouble else ""
    if obstacle.state == "up_for_reschedule":
        return Notice("warning", "Waiting", f"{subject} is waiting in {obstacle.task}.", both, cause)
    if obstacle.state == "up_for_retry":
        return Notice("warning", "Retrying", f"{subject} failed in {obstacle.task}, and will try again.", both, cause)
    if trouble and trouble.kind == "refused":
        return Notice("bad", "Refused", f"{subject} was stopped from publishing {when}.", both, cause)
    return Notice("bad", "Failed", f"{subject} failed in {obstacle.task} {when}.", both, cause)


def _links(address: Address, days: list[str]) -> tuple[Link, ...]:
    return tuple(Link(day, address.url(day=day)) for day in days[:_MOST_DAYS_LINKED])
