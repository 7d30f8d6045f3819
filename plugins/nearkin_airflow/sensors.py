"""Sensors that give their worker slot back between looks, and name what they waited for."""

from collections.abc import Sequence
from datetime import timedelta
from difflib import get_close_matches
from typing import Any

from airflow.sdk import BaseSensorOperator, Context
from airflow.sdk.exceptions import AirflowSensorTimeout

from nearkin.app.config import Config
from nearkin.errors import InputError
from nearkin.results.output import SUCCESS, Output
from nearkin.runs.days import DAY_PLACEHOLDER, awaited
from nearkin.storage import Location
from nearkin_airflow.deployment import Deployment
from nearkin_airflow.handoff import Handoff
from nearkin_airflow.links import ResultsLink, page_url
from nearkin_airflow.purpose import INPUT_TASK
from nearkin_airflow.reporting import report, reporting_trouble, take_request
from nearkin_airflow.request import MistakeError
from nearkin_airflow.site import for_sensors

# The stage has already succeeded, so only a slow or shared file system keeps its commit from showing.
_COMMIT_WAIT = timedelta(minutes=10)


class PathSensor(BaseSensorOperator):
    ui_color = "#e8eef7"
    operator_extra_links = (ResultsLink(),)

    def __init__(self, *, deployment: Deployment, **kwargs: Any) -> None:
        super().__init__(mode="reschedule", poke_interval=deployment.entry.airflow.poke_seconds, **kwargs)
        self.deployment = deployment
        self.results_url: str | None = None
        self._awaited = ""

    def missing(self, site: Config, context: Context) -> Sequence[Location]:
        raise NotImplementedError

    def poke(self, context: Context) -> bool:
        self._awaited = ", ".join(map(str, self.missing(for_sensors(self.deployment.config), context)))
        if self._awaited:
            self.log.info("Waiting for %s", self._awaited)
            report(context, "waiting", f"Waiting for {self._awaited}")
        return not self._awaited

    def execute(self, context: Context) -> None:
        with reporting_trouble(self.deployment, context, self.log):
            try:
                super().execute(context)
            except AirflowSensorTimeout:
                waited = timedelta(seconds=round(self.timeout))
                raise AirflowSensorTimeout(f"Waited {waited} for {self._awaited}") from None


class InputSensor(PathSensor):
    """Waits until the run's day is complete in every dated input."""

    def __init__(self, *, deployment: Deployment, task_id: str = INPUT_TASK, **kwargs: Any) -> None:
        timeout = timedelta(hours=deployment.entry.airflow.wait_hours)
        super().__init__(deployment=deployment, task_id=task_id, timeout=timeout, **kwargs)

    def missing(self, site: Config, context: Context) -> Sequence[Location]:
        request = take_request(self.deployment, site, context)
        self.results_url = page_url(self.dag_id, day=request.purpose.day, experiment=request.experiment)
        # The pipeline's own input may be yet to arrive. One that was typed, and isn't there, is a slip.
        typed = request.settings.sources().keys() & request.changed
        for source in typed:
            for path in request.settings.paths(source):
                before_day, has_day, _ = path.partition(DAY_PLACEHOLDER)
                _require(site.locate(before_day.rpartition("/")[0] if has_day else path))
        missing = awaited(request.settings, site.locate)
        if missing and typed:
            raise MistakeError(f"{missing[0]} doesn't exist, and a run that was given another input doesn't wait.")
        if missing and self._holds_up_the_schedule(context):
            raise InputError(
                f"{missing[0]} doesn't exist yet. This run can't wait for it, because the DAG has no room left for its "
                "scheduled run. Trigger it again once the input is there, or backfill the day."
            )
        return missing

    def _holds_up_the_schedule(self, context: Context) -> bool:
        """Triggered runs share ``max_active_runs`` with the scheduled ones. A backfill has a limit of its own."""
        entry = self.deployment.entry
        if not entry.schedule or context["dag_run"].run_type in ("scheduled", "backfill"):
            return False
        return context["ti"].get_dr_count(self.dag_id, states=["running"]) >= entry.airflow.max_active_runs


def _require(location: Location) -> None:
    if not location.exists():
        folder = location.parent.stat()
        names = [entry.name for entry in location.parent.entries()] if folder and folder.is_folder else []
        near = get_close_matches(location.name, names, 1)
        raise MistakeError(f"{location} doesn't exist." + (f" Did you mean {near[0]}?" if near else ""))


class CommitSensor(PathSensor):
    """Waits for a stage's work under this run's fingerprint, so that old output can't satisfy it."""

    def __init__(self, *, deployment: Deployment, stage: str, **kwargs: Any) -> None:
        kwargs = {"task_id": f"{stage}_committed", "timeout": _COMMIT_WAIT} | kwargs
        super().__init__(deployment=deployment, **kwargs)
        self.stage = stage

    def missing(self, site: Config, context: Context) -> Sequence[Location]:
        handoff = Handoff.pull(context)
        self.results_url = self.deployment.results_url(handoff)
        mark = Output(site.locate(handoff.output)).work(self.stage, handoff.fingerprints[self.stage]) / SUCCESS
        return [] if mark.exists() else [mark]
