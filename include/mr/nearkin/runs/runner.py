"""Runs a whole plan in this process, as the command line does."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait

from nearkin.contract.engine import Engine
from nearkin.contract.pipeline import Stage
from nearkin.contract.progress import Watcher
from nearkin.contract.work import Work
from nearkin.errors import CancelledError
from nearkin.results.manifest import Manifest
from nearkin.runs.plan import Plan
from nearkin.runs.publish import publish
from nearkin.runs.stage import IMPORTING, run_stage


def run_plan(plan: Plan, engine: Engine, watcher: Watcher | None = None, *, scheduled: bool = False) -> Manifest:
    """Runs or reuses every stage, publishes, and returns the result's manifest."""
    try:
        with plan.unless_erased():
            works = run_stages(plan, engine, watcher or Watcher())
        return publish(plan, [name for name, work in works.items() if work.reused], scheduled=scheduled)
    except BaseException:
        plan.release()
        raise


def run_stages(plan: Plan, engine: Engine, watcher: Watcher) -> dict[str, Work]:
    """Runs each stage in a thread, once those that it needs have finished, and returns their work by name."""
    futures: dict[str, Future[Work]] = {}
    finished: dict[str, Work] = {}

    def run(stage: Stage) -> Work:
        if any(futures[need].exception() for need in plan.pipeline.parents(stage.name)):
            raise CancelledError("The run was stopped.")
        work = finished[stage.name] = run_stage(plan, stage, engine, watcher.started(stage.name), finished)
        watcher.finished(work)
        return work

    with ThreadPoolExecutor(len(plan.pipeline.stages), "nearkin-stage") as pool:
        try:
            for stage in plan.pipeline.stages:
                futures[stage.name] = pool.submit(run, stage)
                futures[stage.name].add_done_callback(_on_failure(engine.cancel))
            if plan.settings.in_process:
                _load_compiler(futures[plan.pipeline.stages[0].name])
            failures = [error for future in futures.values() if (error := future.exception())]
        except BaseException:
            engine.cancel()
            raise
    if failures:
        raise next((error for error in failures if not isinstance(error, CancelledError)), failures[0])
    return {name: future.result() for name, future in futures.items()}


def _on_failure(action: Callable[[], None]) -> Callable[[Future[Work]], None]:
    return lambda future: action() if future.exception() else None


def _load_compiler(first_stage: Future[Work]) -> None:
    """Loads the kernels' linker while the first stage opens its input, unless that stage is reused at once."""
    wait([first_stage], timeout=0.1)
    if not first_stage.done():
        with IMPORTING:
            from nearkin.kernels.compile import start_compiler

            start_compiler()
