"""``nearkin evaluate``."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from nearkin.app.config import Config
from nearkin.cli.options import ConfigOption, PipelineOption, chosen_values, load_config, with_settings
from nearkin.cli.show import print_lines
from nearkin.contract.pipeline import Pipeline
from nearkin.errors import InputError
from nearkin.friends.evaluation import FRIEND_EVALUATION
from nearkin.items.pipeline import evaluation as item_evaluation
from nearkin.items.settings import EvaluateSettings

_PICTURES = (".png", ".svg", ".pdf")
_UNUSED = {
    "output",
    "keep_work_hours",
    "keep_results_days",
    "keep_replaced",
    "users",
    "items",
    "min_ndcg",
    "exclude",
    "force",
    "min_users_share",
    "min_rows_share",
    "guard_from",
    "shelves",
    "min_baskets",
    "max_basket",
    "max_lists",
}
_FRIEND_INPUTS = ("links", "interests", "follows", "follow_table")


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


@with_settings(EvaluateSettings, leave_out=_UNUSED)
@with_settings(FRIEND_EVALUATION.settings, leave_out={*_UNUSED, *EvaluateSettings.model_fields})
def evaluate(
    format: Annotated[Format, typer.Option(metavar="text|json", help="Print a table, or JSON.")] = Format.TEXT,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also draw the figures, as PNG, SVG or PDF.")
    ] = None,
    result: Annotated[
        str | None, typer.Option(metavar="DIR", help="Measure the lists that were published there against --test.")
    ] = None,
    work: Annotated[
        str | None, typer.Option(metavar="DIR", help="Where to keep temporary work. On a cluster, the root by default.")
    ] = None,
    config: ConfigOption = None,
    pipeline: PipelineOption = None,
    **options: Any,
) -> None:
    """Measure how well a model predicts held-out ratings or friendships, beside simple baselines."""
    if plot is not None and (plot.suffix.lower() not in _PICTURES or not plot.parent.is_dir()):
        raise InputError(f"Can't draw {plot}. Name a file in a folder that exists, ending in {', '.join(_PICTURES)}.")
    from nearkin.app import evaluating as run
    from nearkin.cli.terminal import TerminalWatcher
    from nearkin.evaluation import report

    loaded = load_config(config, pipeline)
    if result is not None:
        evaluation = run.evaluate_result(result, chosen_values(EvaluateSettings, loaded, None, options), loaded)
    else:
        kind = _kind(loaded, pipeline, options)
        values = chosen_values(kind.settings, loaded, pipeline, options)
        values = {name: value for name, value in values.items() if name not in _UNUSED}
        with TerminalWatcher() as watcher:
            evaluation = run.evaluate(kind, values, loaded, watcher, work)
    print_lines([json.dumps(evaluation, indent=2)] if format == Format.JSON else report.table_lines(evaluation))
    if plot is not None:
        report.plot(evaluation, plot)


def _kind(config: Config, pipeline: str | None, options: dict[str, Any]) -> Pipeline:
    named = pipeline is not None and issubclass(FRIEND_EVALUATION.settings, config.entry(pipeline).pipeline.settings)
    of_friends = named or any(options.get(name) for name in _FRIEND_INPUTS)
    # Profiles serve both kinds, and alone they are of friends.
    of_friends = of_friends or bool(options["profiles"] and not options["input"] and pipeline is None)
    kind = FRIEND_EVALUATION if of_friends else item_evaluation(with_test=bool(options["test"]))
    for name, value in options.items():
        if value and name not in kind.settings.model_fields:
            option = "INPUT" if name == "input" else f"--{name.replace('_', '-')}"
            subject = "item recommendations, not friend lists" if of_friends else "friend lists, not ratings"
            raise InputError(f"{option} is for evaluating {subject}. Leave it out.")
    return kind
