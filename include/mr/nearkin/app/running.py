"""Runs a pipeline from Python, start to finish."""

from uuid import uuid4

from nearkin.app.config import Config
from nearkin.contract.pipeline import Pipeline
from nearkin.contract.progress import Watcher
from nearkin.contract.settings import JobSettings
from nearkin.engines import budget_for, open_engine
from nearkin.results.result import Result
from nearkin.runs.plan import Plan
from nearkin.runs.runner import run_plan


def run_pipeline(
    pipeline: Pipeline,
    settings: JobSettings,
    config: Config | None = None,
    watcher: Watcher | None = None,
    name: str | None = None,
) -> Result:
    """With the ``name`` of a pipeline in the configuration, that one's erasures and schedule count."""
    config, watcher = config or Config(root="/"), watcher or Watcher()
    own_output = config.under_root(config.values(name)["output"]) if name else None
    plan = Plan.make(pipeline, settings, budget_for(settings, config.hadoop), config.locate, own_output)
    for warning in plan.warnings:
        watcher.tell(warning)
    engine = open_engine(settings, plan.budget, config.hadoop, uuid4().hex)
    return Result(plan.output, run_plan(plan, engine, watcher, scheduled=bool(name and config.is_nightly(name))))
