"""The verbs that run a pipeline."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from nearkin.app.config import Config
from nearkin.cli.options import ConfigOption, PipelineOption, chosen_values, load_config, with_settings
from nearkin.contract.pipeline import Pipeline
from nearkin.contract.settings import JobSettings


def job_command(pipeline: Pipeline, most_used: Sequence[str]) -> Callable[..., None]:
    """The command that runs a pipeline, with an option for each of its settings."""
    kind = pipeline

    @with_settings(kind.settings, most_used=most_used)
    def command(config: ConfigOption = None, pipeline: PipelineOption = None, **options: Any) -> None:
        loaded = load_config(config, pipeline)
        run_job(kind, kind.settings.parse(chosen_values(kind.settings, loaded, pipeline, options)), loaded, pipeline)

    return command


def run_job(pipeline: Pipeline, settings: JobSettings, config: Config, name: str | None) -> None:
    started = time.perf_counter()
    from nearkin.app.running import run_pipeline
    from nearkin.cli.terminal import TerminalWatcher
    from nearkin.results.changes import describe_changes

    with TerminalWatcher() as watcher:
        result = run_pipeline(pipeline, settings, config, watcher, name)
    day = f" for {result.manifest.day}" if result.manifest.day else ""
    watcher.tell(pipeline.summarise(result.manifest.counters))
    if changes := describe_changes(result.manifest.changes):
        watcher.tell(changes)
    for flag in result.manifest.flags:
        watcher.tell(f"Flagged: {flag}")
    watcher.tell(f"Published {result.output}{day} in {time.perf_counter() - started:.1f} s.")
