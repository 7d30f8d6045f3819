"""Evaluates a pipeline's settings, or a published result. Any work is temporary, and nothing is published."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

from nearkin.app.config import Config
from nearkin.contract.engine_kinds import DEFAULT_ENGINE, ENGINES
from nearkin.contract.pipeline import Pipeline
from nearkin.contract.progress import Watcher
from nearkin.contract.settings import JobSettings
from nearkin.engines import budget_for, open_engine
from nearkin.errors import InputError
from nearkin.evaluation.metrics import Evaluation, mean_of
from nearkin.evaluation.published import Pairs
from nearkin.ingest.events.kinds import EventKinds
from nearkin.ingest.events.settings import parse_goal
from nearkin.items.history import events_of
from nearkin.items.measuring.hindsight import published_lists
from nearkin.items.settings import EvaluateSettings
from nearkin.items.stages.trials.evaluate import open_test
from nearkin.results.result import Result
from nearkin.runs.days import list_source
from nearkin.runs.plan import Plan
from nearkin.runs.runner import run_stages
from nearkin.storage import is_url

_LAYOUT = {
    "columns",
    "events",
    "goal",
    "value",
    "returns",
    "where",
    "header",
    "encoding",
    "delimiter",
    "decimal",
    "time_format",
    "timezone",
}


def evaluate(
    pipeline: Pipeline,
    values: Mapping[str, Any],
    config: Config | None = None,
    watcher: Watcher | None = None,
    work: str | None = None,
) -> Evaluation:
    """``values`` are the pipeline's settings. Any ``output`` among them is left alone.

    The work goes in a folder below ``work``, which is removed afterwards.
    """
    config, watcher = config or Config(root="/"), watcher or Watcher()
    with _scratch(config, values.get("engine", DEFAULT_ENGINE), work) as output:
        settings = pipeline.settings.parse({**values, "output": output})
        cuts = settings.cut if isinstance(settings, EvaluateSettings) else ()
        # All cuts share the folder, and so the parsed rows.
        runs = [settings.model_copy(update={"cut": cuts[at : at + 2]}) for at in range(len(cuts))] or [settings]
        reports = [_run(pipeline, one, config, watcher) for one in runs]
    return reports[0] if len(reports) == 1 else mean_of(reports)


def _run(pipeline: Pipeline, settings: JobSettings, config: Config, watcher: Watcher) -> Evaluation:
    plan = Plan.make(pipeline, settings, budget_for(settings, config.hadoop), config.locate)
    for warning in plan.warnings:
        watcher.tell(warning)
    works = run_stages(plan, open_engine(settings, plan.budget, config.hadoop, uuid4().hex), watcher)
    report: Evaluation = works[pipeline.stages[-1].name].facts["report"]
    return report


def evaluate_result(folder: str, values: Mapping[str, Any], config: Config) -> Evaluation:
    """The test rows are read as the result's input was, unless ``values`` say otherwise."""
    if unused := sorted(values.keys() - {"test", "top", "day", "engine", "memory", *_LAYOUT}):
        option = "INPUT" if "input" in unused else f"--{unused[0].replace('_', '-')}"
        raise InputError(f"--result measures lists as they were published, and trains nothing. Leave out {option}.")
    if not values.get("test"):
        raise InputError("--result needs what its users did next. Give those rows with --test.")
    asked = EvaluateSettings.parse({**values, "input": values["test"], "output": folder})
    result = Result.open(config.locate(folder), asked.day.isoformat() if asked.day else None)
    lists = published_lists(result, asked.top if "top" in values else None)
    saved = {name: result.manifest.settings[name] for name in _LAYOUT & result.manifest.settings.keys()}
    settings = EvaluateSettings.parse({**saved, **values, "input": values["test"], "output": folder})
    goals = tuple(parse_goal(settings.goal) or events_of(result.manifest).goals)
    wanted = EventKinds(goals, (1.0,) * len(goals), goals)
    files = open_test(list_source(settings, "test", config.locate).files, settings, wanted)

    def pairs() -> Iterator[Pairs]:
        liked = (rows.liked() for file in files for rows in file.rows())
        return ((rows.users, rows.items, rows.values) for rows in liked)

    task_bytes = budget_for(settings, config.hadoop).task_bytes
    if (report := lists.measure(pairs, "the test rows", task_bytes, goals, settings.value)) is None:
        raise InputError(f"No user of the test rows has a list in {result.output}, so nothing can be measured.")
    return report


@contextmanager
def _scratch(config: Config, engine: str, work: str | None) -> Iterator[str]:
    if work is None and (engine not in ENGINES or ENGINES[engine].in_process):
        with TemporaryDirectory(prefix="nearkin-") as temporary:
            yield temporary
        return
    if work is None and not is_url(config.root):
        raise InputError("A cluster's tasks need a folder that all of them reach. Give --work an hdfs:// URL.")
    folder = config.locate(work or config.root) / f"_evaluation-{uuid4().hex}"
    try:
        yield str(folder)
    finally:
        folder.remove()
