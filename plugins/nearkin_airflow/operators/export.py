"""The optional last tasks, each of which copies a published result to a file or a database table."""

from datetime import date
from typing import Any

from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowSkipException

from nearkin.app.config import Config, ExportConfig
from nearkin.results.output import Output
from nearkin.runs.days import DAY_PLACEHOLDER, fill_day
from nearkin_airflow.deployment import Deployment
from nearkin_airflow.hooks.connections import database_url
from nearkin_airflow.operators import NearkinOperator
from nearkin_airflow.reporting import wrapped


class ExportOperator(NearkinOperator):
    def __init__(self, *, deployment: Deployment, wanted: ExportConfig, **kwargs: Any) -> None:
        super().__init__(deployment=deployment, **{"task_id": wanted.task} | kwargs)
        self.wanted = wanted

    def work(self, site: Config, context: Context) -> str:
        outcome = self._export(site, context)
        self.log.info("%s", wrapped(outcome))
        return outcome

    def _export(self, site: Config, context: Context) -> str:
        from nearkin.app.exports import export
        from nearkin.results.kept import Kept
        from nearkin.results.result import Result

        handoff, wanted = self.handoff(context), self.wanted
        if handoff.is_experiment:
            raise AirflowSkipException("An experiment is not exported.")
        output = site.locate(handoff.output)
        day = date.fromisoformat(handoff.day) if handoff.day else None
        if wanted.to and DAY_PLACEHOLDER in wanted.to:
            target = site.locate(site.under_root(fill_day(wanted.to, day)))
            if handoff.day in Output(output).days():
                return export(Result.open(output, handoff.day), target, table=wanted.table, form=wanted.format)
            if handoff.day not in Kept.read(Output(output)).withdrawn_days:
                raise AirflowSkipException(f"The result of {handoff.day} has expired. {target} was left alone.")
            if (entry := target.stat()) and not entry.is_folder:
                target.remove()
            return f"Removed {target}: the result of {handoff.day} has been withdrawn."
        # Every day shares this target, so runs take turns, and it gets only the newest result.
        # After a rollback that is older than this run's, and replaces the withdrawn rows.
        with (output / "_export_lease").lease():
            result = Result.open(output)
            if (result.manifest.day or "") > (handoff.day or ""):
                raise AirflowSkipException(f"The target belongs to the newest day, {result.manifest.day}.")
            shared = site.locate(site.under_root(wanted.to)) if wanted.to else database_url(str(wanted.connection))
            return export(result, shared, table=wanted.table, form=wanted.format, into=wanted.into)
