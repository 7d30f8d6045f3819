"""The tasks that do a run's work. Each hands it all to ``nearkin.runs``, imported only when the task executes."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator, Context
from airflow.sdk.exceptions import AirflowSkipException

from nearkin.app.config import Config
from nearkin.cli.process import reuse_freed_memory
from nearkin.contract.engine_kinds import ENGINES
from nearkin.contract.progress import Progress
from nearkin.engines import budget_for, open_engine
from nearkin.engines.local.budget import fit_here
from nearkin.engines.local.turns import turn
from nearkin.runs.plan import Plan
from nearkin_airflow.deployment import Deployment
from nearkin_airflow.form import in_form_words
from nearkin_airflow.handoff import PLAN_TASK, Handoff
from nearkin_airflow.hooks.connections import with_secrets
from nearkin_airflow.links import ResultsLink, YarnLink
from nearkin_airflow.notify import FLAGS_KEY, Notify
from nearkin_airflow.preload import refuse_stale_code
from nearkin_airflow.reporting import LogProgress, reporting_trouble, take_request, wrapped
from nearkin_airflow.request import MistakeError, requested_at

if TYPE_CHECKING:
    from nearkin.contract.engine import Engine


class NearkinOperator(BaseOperator):
    ui_color = "#d9f0ea"
    operator_extra_links = (ResultsLink(),)

    def __init__(self, *, deployment: Deployment, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.deployment = deployment
        self.results_url: str | None = None

    def work(self, site: Config, context: Context) -> Any:
        raise NotImplementedError

    def execute(self, context: Context) -> Any:
        with reporting_trouble(self.deployment, context, self.log):
            refuse_stale_code()
            return self.work(self.deployment.config, context)

    def handoff(self, context: Context) -> Handoff:
        handoff = Handoff.pull(context)
        self.results_url = self.deployment.results_url(handoff)
        return handoff

    def resume(self, site: Config, context: Context) -> tuple[Plan, Handoff]:
        handoff = self.handoff(context)
        plan = Plan.load(self.deployment.pipeline, handoff.output, handoff.plan_id, site.locate)
        plan.hold()
        return replace(plan, settings=with_secrets(plan.settings)), handoff


class PlanOperator(NearkinOperator):
    """Lists the input once and fingerprints every stage. Clear it to take in late data."""

    def __init__(self, *, deployment: Deployment, **kwargs: Any) -> None:
        super().__init__(deployment=deployment, task_id=PLAN_TASK, **kwargs)

    def work(self, site: Config, context: Context) -> dict[str, Any]:
        request, pipeline = take_request(self.deployment, site, context), self.deployment.pipeline
        settings = with_secrets(request.settings)
        own_output = site.under_root(self.deployment.values["output"])
        plan = Plan.make(pipeline, settings, budget_for(settings, site.hadoop), site.locate, experiment_of=own_output)
        if context["dag_run"].run_type == "backfill" and not plan.depends_on_day():
            plan.release()
            raise MistakeError(
                f"A backfill would give every day the same result: the input has no folders named like "
                f"{settings.day_pattern} and no column of times. Trigger a single run instead."
            )
        for warning in plan.warnings:
            self.log.warning("%s", in_form_words(warning, pipeline.settings))
        if request.experiment:
            self.deployment.experiments.add(plan.output.folder)
            changed = ", ".join(request.changed) or "the output"
            self.log.info("This run changes %s, so it is an experiment: the pipeline's result stays.", changed)
        self.log.info("The result%s goes to %s", f" for {plan.day}" if plan.day else "", plan.output)
        handoff = Handoff(plan.id, str(plan.output), plan.day, bool(request.experiment), plan.fingerprints)
        self.results_url = self.deployment.results_url(handoff)
        return asdict(handoff)


class ComputingOperator(NearkinOperator):
    """A task that may run jobs."""

    def __init__(self, *, deployment: Deployment, **kwargs: Any) -> None:
        super().__init__(deployment=deployment, **kwargs)
        self.job_url = ""
        self._engine: Engine | None = None

    @contextmanager
    def computing(self, plan: Plan, site: Config, context: Context) -> Iterator[tuple[Plan, "Engine", Progress]]:
        """Once it is this task's turn on the machine. Import what is heavy inside, so that a waiting task is small."""
        task = context["ti"]

        def show_job(url: str) -> None:
            self.job_url = url
            task.xcom_push(YarnLink().xcom_key, url)

        budget, progress = plan.budget, LogProgress(self.log, self.deployment, show_job)
        if plan.settings.in_process:
            reuse_freed_memory()
            budget = fit_here(budget, plan.settings)
            # The plan's budget still decides how work is cut. What one task may hold alone cuts nothing.
            plan = replace(plan, budget=replace(plan.budget, lone_task_bytes=budget.lone_task_bytes))
        with turn(budget, progress.tell) if plan.settings.in_process else nullcontext():
            self._engine = open_engine(
                plan.settings, budget, site.hadoop, f"{self.dag_id}/{task.run_id}/{self.task_id}"
            )
            yield plan, self._engine, progress

    def on_kill(self) -> None:
        if self._engine is not None:
            self._engine.cancel()


class StageOperator(ComputingOperator):
    """Runs one stage, or reuses its work. Each counter becomes an XCom, and all of them the return value."""

    def __init__(self, *, deployment: Deployment, stage: str, **kwargs: Any) -> None:
        kwargs = {"task_id": stage, "doc_md": deployment.pipeline.stage(stage).summary} | kwargs
        super().__init__(deployment=deployment, multiple_outputs=True, **kwargs)
        self.stage = stage
        if not ENGINES[deployment.values["engine"]].in_process:
            self.operator_extra_links = (ResultsLink(), YarnLink())  # type: ignore[assignment]

    def work(self, site: Config, context: Context) -> dict[str, int]:
        task = context["ti"]
        with self.computing(self.resume(site, context)[0], site, context) as (plan, engine, progress):
            from nearkin.runs.stage import run_stage

            with plan.unless_erased():
                work = run_stage(plan, plan.pipeline.stage(self.stage), engine, progress)
                plan.refuse_if_erased()
        how = "Reused" if work.reused else f"Computed in {work.manifest.seconds:.1f} s"
        self.log.info("%s: %s", how, ", ".join(f"{name} {value:,}" for name, value in work.counters.items()))
        task.xcom_push("reused", work.reused)
        task.xcom_push("engine_counters", work.manifest.engine_counters)
        # An erasure can't reach XCom.
        personal = plan.pipeline.contents.user_reports if plan.pipeline.contents else ()
        if report := {key: value for key, value in work.facts.get("report", {}).items() if key not in personal}:
            task.xcom_push("report", report)
        return work.counters


class PublishOperator(ComputingOperator):
    """Makes the run's tables the result, and updates the pipeline's asset."""

    def __init__(self, *, deployment: Deployment, task_id: str = "publish", **kwargs: Any) -> None:
        if deployment.notifiers:
            kwargs.setdefault("on_success_callback", Notify(deployment.notifiers).of_flags)
        super().__init__(deployment=deployment, task_id=task_id, outlets=[deployment.asset], **kwargs)

    def work(self, site: Config, context: Context) -> dict[str, Any]:
        plan, handoff = self.resume(site, context)
        task, dag_run = context["ti"], context["dag_run"]
        reused = [stage.name for stage in plan.pipeline.stages if task.xcom_pull(task_ids=stage.name, key="reused")]
        with self.computing(plan, site, context) as (plan, engine, progress):
            from nearkin.results.changes import describe_changes
            from nearkin.runs.publish import SupersededError, publish
            from nearkin.runs.stage import mend_work

            with plan.unless_erased():
                mend_work(plan, engine, progress)
            try:
                # A run that Airflow calls manual may come from a script, with nobody watching.
                manifest = publish(plan, reused, requested=requested_at(dag_run), scheduled=not handoff.is_experiment)
            except SupersededError as error:
                raise AirflowSkipException(str(error)) from None
        self.log.info("Published %s: %s", plan.output, plan.pipeline.summarise(manifest.counters))
        task.xcom_push("changes", manifest.changes)
        if changes := describe_changes(manifest.changes):
            self.log.info("%s", changes)
        flags = [in_form_words(flag, plan.pipeline.settings) for flag in manifest.flags]
        task.xcom_push(FLAGS_KEY, flags)
        for flag in flags:
            self.log.warning("%s", wrapped(f"Flagged: {flag}"))
        published: dict[str, Any] = {"output": handoff.output, "day": handoff.day, "tables": list(manifest.tables)}
        if handoff.is_experiment:
            # The pipeline's result hasn't changed, so its consumers must not run.
            self.outlets = []
        else:
            event = context["outlet_events"][self.deployment.asset]
            event.extra = published
            # A run from the form has no partition of its own. A key would keep an unpartitioned consumer from starting.
            if self.deployment.is_nightly and handoff.day:
                event.add_partitions(handoff.day)
        return published
