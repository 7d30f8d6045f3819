"""What a DAG run asks for: its day, its settings, and whether it is an experiment."""

import hashlib
import json
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from difflib import get_close_matches
from typing import Any
from zoneinfo import ZoneInfo

from pydantic_core import to_jsonable_python

from nearkin.app.config import Config
from nearkin.contract.settings import GUARDS, RESOURCES, JobSettings
from nearkin.errors import InputError
from nearkin.runs.retention import today
from nearkin_airflow.deployment import Deployment
from nearkin_airflow.form import REPLACE_RESULT, connection_settings, form_settings, from_form
from nearkin_airflow.purpose import Purpose


class MistakeError(InputError):
    """The request is at fault, and not the pipeline or its input."""


@dataclass(frozen=True)
class Request:
    settings: JobSettings
    """With absolute paths."""
    changed: list[str]
    """The settings that were given other values than the pipeline's, and can change the result."""
    experiment: str | None
    """Its name, if the run is one."""

    @property
    def purpose(self) -> Purpose:
        day = self.settings.day.isoformat() if self.settings.day else None
        return Purpose("experiment" if self.experiment else "own", day, self.experiment)


def read_request(deployment: Deployment, site: Config, dag_run: Any) -> Request:
    """By today's configuration. Raises ``MistakeError`` for what was typed amiss."""
    try:
        request = _read(deployment, site, dag_run)
    except InputError as error:
        if dag_run.conf or dag_run.partition_key:
            raise MistakeError(str(error)) from None
        raise
    day, zone = request.settings.day, request.settings.timezone
    if day and day > (now := today(zone)):
        raise MistakeError(f"The day {day} is after today, {now} in {zone}.")
    return request


def _read(deployment: Deployment, site: Config, dag_run: Any) -> Request:
    model = deployment.pipeline.settings
    offered = form_settings(model)
    given = dict(dag_run.conf or {})
    replace = given.pop(REPLACE_RESULT, False) is True
    if unknown := sorted(given.keys() - offered.keys()):
        near = get_close_matches(unknown[0], offered, 1)
        hint = f"Did you mean {near[0]}?" if near else f"The settings are: {', '.join(offered)}."
        raise InputError(f"There is no setting named {', '.join(unknown)}. {hint}")
    given = {name: from_form(model, name, value) for name, value in given.items()}
    _refuse_others_connections(deployment, given)
    # The form always sends both, so a cutoff that was typed takes the place of a percentile that wasn't.
    if given.get("cutoff") and given.get("cutoff_percent") in (None, deployment.values.get("cutoff_percent")):
        given["cutoff_percent"] = None
    # A field that the user emptied falls back on the setting's default.
    asked = {name: value for name, value in (deployment.values | given).items() if value not in (None, "", [])}
    day = {"day": day_of(dag_run, asked.get("day"), deployment.timezone, scheduled=deployment.is_nightly)}
    settings = model.parse(site.rooted(model, {"output": deployment.values["output"]} | asked) | day)
    usual = model.parse(site.rooted(model, deployment.values) | day)
    differing = [
        name
        for name, section in offered.items()
        if section not in (RESOURCES.title, GUARDS.title)
        and name != "output"
        and getattr(settings, name) != getattr(usual, name)
    ]
    # Some settings follow from others, as those of a model do from its similarity.
    defaults = {name: to_jsonable_python(model.model_fields[name].default, fallback=str) for name in differing}
    typed, written = defaults | asked, defaults | deployment.values
    changed = [name for name in differing if typed[name] != written[name]] or differing
    output, own = site.locate(settings.output), site.locate(usual.output)
    if not (output.holds(own) and own.holds(output)):
        _refuse_others_output(site, settings.output)
    elif differing and not replace:
        values = json.dumps(settings.model_dump(mode="json", include=set(differing)), sort_keys=True)
        name = f"{'-'.join(changed[:3])}-{hashlib.sha256(values.encode()).hexdigest()[:8]}"
        settings = settings.model_copy(update={"output": site.under_root(f"{deployment.experiments.folder}/{name}")})
    else:
        return Request(settings, changed, None)
    return Request(settings, changed, deployment.experiments.name_of(deployment.config.locate(settings.output)))


def requested_at(dag_run: Any) -> datetime:
    """When the run was asked for: at its tick, by its trigger or backfill, or by clearing it."""
    moment: datetime = max(dag_run.run_after, dag_run.start_date) if dag_run.clear_number else dag_run.run_after
    return moment


def _refuse_others_connections(deployment: Deployment, given: dict[str, Any]) -> None:
    for name in connection_settings(deployment.pipeline.settings):
        if given.get(name) and given[name] not in deployment.connections:
            raise InputError(
                f"The pipeline {deployment.name} may not read through the connection {given[name]!r}. "
                "To allow it, add it to the pipeline's airflow.connections in nearkin.toml."
            )


def _refuse_others_output(site: Config, output: str) -> None:
    for name in site.pipelines:
        if site.locate(site.under_root(site.values(name)["output"])).holds(site.locate(output)):
            raise InputError(f"{output} belongs to the pipeline {name}. Choose another output.")


def day_of(dag_run: Any, asked: str | None, timezone: str, *, scheduled: bool) -> date | None:
    """The run's partition, else the form's day. A pipeline with a schedule always has a day: by default yesterday."""
    if named := dag_run.partition_key or asked:
        try:
            return datetime.strptime(str(named), "%Y-%m-%d").date()
        except ValueError:
            raise InputError(f"The day {named!r} is not a date. Write it as YYYY-MM-DD.") from None
    if not scheduled:
        return None
    zone = ZoneInfo(timezone)
    today: date = dag_run.run_after.astimezone(zone).date()
    if logical := dag_run.logical_date:
        # A bare date typed on Airflow's command line arrives as a midnight; the form's default is this instant.
        for moment in (logical.astimezone(UTC), logical.astimezone(zone)):
            if moment.time() == time():
                return date(moment.year, moment.month, moment.day)
        if (day := logical.astimezone(zone).date()) != today:
            return date(day.year, day.month, day.day)
    return date(today.year, today.month, today.day) - timedelta(1)
