"""An evaluation as a table and as a picture."""

from collections.abc import Iterator, Mapping
from math import ceil
from pathlib import Path
from shlex import quote
from textwrap import fill
from typing import cast

from nearkin.evaluation.metrics import Apart, Comparison, Evaluation, Metrics
from nearkin.units import counted

_MODEL_COLOUR, _BASELINE_COLOUR = "#2563a8", "#b4bcc6"
_RANKED = {"ndcg": "nDCG", "recall": "recall", "precision": "precision", "hit_rate": "hit rate", "mrr": "MRR"}
_PANELS_A_ROW = 5


def _headings(evaluation: Evaluation) -> dict[str, str]:
    """For each metric that the evaluation has."""
    at = f"@{evaluation['top']}"
    served = "steps served" if "steps" in evaluation else "users served"
    headings = {name: heading + at for name, heading in _RANKED.items()} | {"value": f"value{at}"}
    headings |= {"coverage": "coverage", "served": served, "bestsellers": "bestsellers", "repurchases": "repurchases"}
    return {name: heading for name, heading in headings.items() if name in next(iter(evaluation["methods"].values()))}


def _numbers(metrics: Metrics) -> Mapping[str, float]:
    return cast(Mapping[str, float], metrics)


def _formatted(metric: str, value: float) -> str:
    return f"{value:.4f}" if metric in _RANKED else f"{value:.1%}"


def what_is_predicted(evaluation: Evaluation) -> str:
    """As in "each next purchase among the test rows"."""
    goal = " or ".join(evaluation.get("goal", []))
    each = f"next {goal or 'step'}" if "steps" in evaluation else goal
    return f"each {each} among {evaluation['split']}" if each else evaluation["split"]


def _caption(evaluation: Evaluation) -> list[str]:
    steps = f"{counted(evaluation['steps'], 'step')} of " if "steps" in evaluation else ""
    goal = f" --goal {quote(','.join(evaluation['goal']))}" if "goal" in evaluation else ""
    asked = f" (--predict {evaluation['question']}{goal})" if "question" in evaluation else ""
    return [
        f"Predicting {what_is_predicted(evaluation)}, for {steps}{counted(evaluation['users'], 'user')}{asked}.",
        f"Model: {evaluation['model']}",
    ]


def gain_in_words(found: Comparison) -> str:
    return f"nDCG {found['gain']:+.4f}, with a 95% interval from {found['low']:+.4f} to {found['high']:+.4f}"


def _verdict(evaluation: Evaluation) -> list[str]:
    if (found := evaluation["comparison"]) is None:
        return []
    verdict = "better than" if found["low"] > 0 else "worse than" if found["high"] < 0 else "not clearly different from"
    return [f"The model is {verdict} the best baseline, {found['baseline']}: {gain_in_words(found)}."]


def _details(evaluation: Evaluation) -> Iterator[str]:
    def recall(found: Apart) -> str:
        return (
            f"recall@{evaluation['top']} {found['recall']:.4f}, with a 95% interval from {found['low']:.4f} to "
            f"{found['high']:.4f}, of {counted(found['wanted'], 'item')} wanted by {counted(found['users'], 'user')}."
        )

    if "value" in evaluation:
        yield f"The wanted items are worth {evaluation['value']['total']:,.2f}, by {evaluation['value']['of']}."
    if "new_items" in evaluation:
        yield f"New items alone: {recall(evaluation['new_items'])}"
    if "new_users" in evaluation:
        who = "New users' first steps" if "steps" in evaluation else "New users"
        yield f"{who}, not in the table: {recall(evaluation['new_users'])}"


def table_lines(evaluation: Evaluation) -> Iterator[str]:
    for cut in evaluation.get("cuts", []):
        yield from (*table_lines(cut), "")
    headings = _headings(evaluation)
    rows = [["", *headings.values()]]
    rows += [
        [method, *(_formatted(metric, _numbers(values)[metric]) for metric in headings)]
        for method, values in evaluation["methods"].items()
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield from (*_caption(evaluation), "")
    for name, *cells in rows:
        yield "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
    if remarks := [*_verdict(evaluation), *_details(evaluation), *evaluation["left_out"]]:
        yield from ("", *remarks)


def plot(evaluation: Evaluation, file: Path) -> None:
    """A panel a metric. The file's ending names the format."""
    from matplotlib.figure import Figure

    headings, methods = _headings(evaluation), evaluation["methods"]
    rows = ceil(len(headings) / _PANELS_A_ROW)
    figure = Figure(figsize=(12, 1.2 + rows * (0.6 + 0.4 * len(methods))), dpi=150, layout="constrained")
    caption = "\n".join(fill(line, 150) for line in _caption(evaluation) + _verdict(evaluation))
    figure.suptitle(caption, x=0.01, ha="left", fontsize=10, parse_math=False)
    colours = [_MODEL_COLOUR] + [_BASELINE_COLOUR] * (len(methods) - 1)
    panels = figure.subplots(rows, _PANELS_A_ROW, sharey=True, squeeze=False).reshape(-1)
    for axes in panels[len(headings) :]:
        axes.remove()
    for axes, (metric, heading) in zip(panels, headings.items(), strict=False):
        values = [_numbers(found)[metric] for found in methods.values()]
        bars = axes.barh(list(methods), values, color=colours)
        axes.bar_label(bars, [_formatted(metric, value) for value in values], padding=3, fontsize=9)
        axes.set_title(heading, loc="left", fontsize=10, fontweight="bold")
        axes.set(xlim=(0, 1.4 * (max(values) or 1)), ylim=(len(methods) - 0.4, -0.6), xticks=[])
        axes.tick_params(left=False)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(file)
