"""One pipeline of ``nearkin.toml``, as a DAG."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

# Airflow exports ParamsDict, but its stubs leave it out.
from airflow.sdk import (  # type: ignore[attr-defined]
    DAG,
    Asset,
    AssetAll,
    ParamsDict,
    PartitionedAssetTimetable,
    get_parsing_context,
)

from nearkin.app.config import Config, NotifyConfig, PipelineConfig
from nearkin.app.experiments import Experiments
from nearkin.contract.pipeline import Pipeline
from nearkin.contract.settings import JobSettings, Secret
from nearkin.errors import InputError
from nearkin.storage import is_url
from nearkin_airflow.form import connection_settings, form_params
from nearkin_airflow.handoff import Handoff
from nearkin_airflow.links import page_url
from nearkin_airflow.notify import Notify, make_notifier
from nearkin_airflow.site import load_config
from nearkin_airflow.timetable import NightlyTimetable


@dataclass(frozen=True)
class Deployment:
    name: str
    config: Config

    @property
    def entry(self) -> PipelineConfig:
        return self.config.entry(self.name)

    @property
    def pipeline(self) -> Pipeline:
        return self.entry.pipeline

    @property
    def values(self) -> dict[str, Any]:
        return self.config.values(self.name)

    @property
    def timezone(self) -> str:
        return str(self.values.get("timezone", JobSettings.model_fields["timezone"].default))

    @property
    def is_nightly(self) -> bool:
        return self.config.is_nightly(self.name)

    @property
    def connections(self) -> list[str]:
        """Those that a run may read through."""
        named = {self.values.get(name) for name in connection_settings(self.pipeline.settings)}
        return sorted(filter(None, named | set(self.entry.airflow.connections)))

    @property
    def experiments(self) -> Experiments:
        return Experiments(self.config, self.name)

    @property
    def asset(self) -> Asset:
        output, root = self.values["output"], self.config.root.rstrip("/")
        path = output if is_url(output) or output.startswith("/") else f"{root}/{output}"
        # Airflow refuses an HDFS URL with no host.
        if path.startswith("hdfs:///"):
            return Asset(name=f"nearkin/{self.name}")
        return Asset(name=f"nearkin/{self.name}", uri=path if is_url(path) else f"file://{path}")

    @property
    def notifiers(self) -> list[NotifyConfig]:
        return [wanted for wanted in self.config.notify if self.name in (wanted.pipelines or self.config.pipelines)]

    def results_url(self, handoff: Handoff) -> str:
        """Where the page shows a run's result."""
        name = self.experiments.name_of(self.config.locate(handoff.output)) if handoff.is_experiment else None
        return page_url(self.name, day=handoff.day, experiment=name)

    @contextmanager
    def dag(self, about: str | None) -> Iterator[DAG]:
        """Airflow loads the DAG's file again for every task. That needs neither the checks nor the form."""
        is_for_a_task = get_parsing_context().task_id is not None
        if not is_for_a_task:
            self._check()
        with self._empty_dag(about) as dag:
            yield dag
        # Only now, or each task would get a copy of the form, to be stored, loaded and validated.
        if not is_for_a_task:
            dag.params = self.form()

    def form(self) -> ParamsDict:
        return ParamsDict(form_params(self.pipeline.settings, self.values, self.connections))

    def _empty_dag(self, about: str | None) -> DAG:
        arguments = self.entry.airflow
        stages = "\n".join(f"| `{stage.name}` | {stage.summary} |" for stage in self.pipeline.stages)
        return DAG(
            dag_id=self.name,
            description=about.splitlines()[0] if about else None,
            doc_md=f"{about or ''}\n\n| stage | makes |\n|---|---|\n{stages}",
            schedule=self._schedule(),
            catchup=False,
            max_active_runs=arguments.max_active_runs,
            on_failure_callback=Notify(self.notifiers).of_failure if self.notifiers else None,
            tags={"nearkin", *arguments.tags},
            default_args={
                "owner": arguments.owner,
                "retries": arguments.retries,
                "retry_delay": timedelta(minutes=arguments.retry_delay_minutes),
                **{key: value for key in ("pool", "queue") if (value := getattr(arguments, key))},
            },
        )

    def _schedule(self) -> Any:
        """Its own, or else a run whenever all the pipelines whose results it reads have published."""
        if self.entry.schedule:
            return NightlyTimetable(self.entry.schedule, self.timezone)
        upstream = [Deployment(name, self.config) for name in self.config.upstream(self.name)]
        # An arm with no schedule, such as a frozen model, must not hold the nightly ones up.
        if nightly := [one.asset for one in upstream if one.entry.schedule]:
            return PartitionedAssetTimetable(assets=AssetAll(*nightly))
        return [one.asset for one in upstream] or None

    def _check(self) -> None:
        """A slip in the file shows as an import error now, not as a failed run tonight."""
        model = self.pipeline.settings
        try:
            for name, secret in model.marked(Secret).items():
                if name in self.values:
                    raise InputError(f"Keep {name} in an Airflow connection, and name that in {secret.connection}.")
            if "day" in self.values:
                raise InputError("The day belongs to a run, not to a pipeline. Remove it.")
            model.parse(self.values | {"day": date.today()})
            for wanted in self.notifiers:
                make_notifier(wanted)
        except InputError as error:
            raise InputError(f"The pipeline {self.name} in nearkin.toml: {error}") from None


def deployments(kind: str) -> list[Deployment]:
    """In a task's process, only that task's own."""
    config, wanted = load_config(), get_parsing_context().dag_id
    names = [name for name, entry in config.pipelines.items() if entry.kind == kind and wanted in (None, name)]
    return [Deployment(name, config) for name in names]
