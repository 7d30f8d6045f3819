"""What a manifest says of a result: its figures, and the settings that its run really used."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from nearkin.evaluation.published import POPULAR, PUBLISHED
from nearkin.items.model.definition import AUTO, Model
from nearkin.results.changes import figures_of
from nearkin.results.manifest import Manifest
from nearkin.units import counted
from nearkin_airflow.deployment import Deployment
from nearkin_airflow.page.results import Results
from nearkin_airflow.page.wording import number, percent, seconds


@dataclass(frozen=True)
class Figure:
    name: str
    value: float | None
    meaning: str = ""
    write: Callable[[float], str] = number
    trend: bool = False
    """Whether the overview follows it from day to day."""

    def __str__(self) -> str:
        return "–" if self.value is None else self.write(self.value)


@dataclass(frozen=True)
class Setting:
    text: str
    is_default: bool
    is_chosen: bool
    """Whether the run decided it."""


def figures(results: Results, manifest: Manifest) -> dict[str, Figure]:
    contents = results.deployment.pipeline.contents
    assert contents
    sizes, overlap = figures_of(contents, manifest), (manifest.changes or {}).get("overlap")
    gate = reported(manifest, "quality_gate").get("methods", {}).get("model", {})
    ranker = reported(manifest, "learn_ranker")
    found = [
        *(
            Figure(
                "Input rows" if name == "input" else f"Rows of {name}", rows, "the rows that the run used", trend=True
            )
            for name, rows in sizes.input_rows.items()
            if name == "input" or manifest.settings.get(name) or rows
        ),
        Figure("Users served", sizes.users, "the users who are in the result", trend=True),
        Figure(
            f"Change in {contents.shape}",
            None if overlap is None else 1 - overlap,
            "the share that the result before didn't have",
            percent,
            trend=True,
        ),
        _prediction(results.prediction(manifest.day)),
        Figure(f"Rows of {contents.main_table}", sizes.rows),
        Figure("Coverage", sizes.coverage, "how much is on anybody's list", percent),
        Figure("Concentration", sizes.concentration, "how much goes to the most popular", percent),
        Figure("Tuned model", reported(manifest, "tune").get("ndcg"), "nDCG@10 on the tuner's sample", _score),
        Figure("Ranker", (ranker.get("used") and ranker.get("ndcg")) or None, "nDCG@10 on held-out users", _score),
        Figure("Quality gate", gate.get("ndcg"), "nDCG on held-out rows", _score),
        Figure("Time in stages", sum(stage.seconds for stage in manifest.stages.values()), write=seconds),
    ]
    return {figure.name: figure for figure in found}


def _prediction(report: dict[str, Any]) -> Figure:
    name, meaning = "Predicting the next day", "nDCG on what users did the day after, from 0 to 1"
    if not report:
        return Figure(name, None, meaning, _score, trend=True)
    meaning += f", for {counted(report['users'], 'user')}"
    if gain := report["comparison"]:
        meaning += (
            f". Popular items reached {report['methods'][POPULAR]['ndcg']:.3f}, so the gain is {gain['gain']:+.3f} "
            f"(95%: {gain['low']:+.3f} to {gain['high']:+.3f})"
        )
    return Figure(name, report["methods"][PUBLISHED]["ndcg"], meaning, _score, trend=True)


def settings_used(deployment: Deployment, manifest: Manifest) -> dict[str, Setting]:
    """A setting that is newer than the result has its default. Paths are given from the root."""
    model, chosen = deployment.pipeline.settings, _chosen(manifest)
    fields = model.model_fields | (Model.model_fields if "similarity" in model.model_fields else {})
    root = f"{deployment.config.locate(deployment.config.root)}/"
    settings = {}
    for name in model.offered():
        default = None if fields[name].is_required() else fields[name].default
        text = _text(chosen.get(name, manifest.settings.get(name, default)), root)
        is_default = text == _text(default, root)
        # Whatever auto leaves alone is in its report too, with its default.
        settings[name] = Setting(text, is_default, name in chosen and (not is_default or name == "similarity"))
    return settings


def reported(manifest: Manifest, stage: str) -> dict[str, Any]:
    return manifest.stages[stage].reported if stage in manifest.stages else {}


def _chosen(manifest: Manifest) -> dict[str, Any]:
    given = manifest.settings
    decided = {
        name: reported(manifest, stage).get(name)
        for stage, name in (("groups", "groups"), ("cutoff", "cutoff"), ("blend", "weights"))
    }
    if ranker := reported(manifest, "learn_ranker"):
        decided["ranker"] = "trees" if ranker.get("used") else "none"
    left_open = {name: value for name, value in decided.items() if value and given.get(name) in (None, AUTO)}
    model = reported(manifest, "tune").get("model", {})
    return left_open | {name: value for name, value in model.items() if value != given.get(name)}


def _text(value: Any, root: str) -> str:
    match value:
        case None | [] | {}:
            return "not set"
        case bool():
            return "on" if value else "off"
        case float():
            return f"{value:.12g}" if value == round(value, 6) else f"{value:.4g}"
        case [*values]:
            return ", ".join(_text(one, root) for one in values)
    return str(value).removeprefix(root).replace(f"={root}", "=")


def _score(value: float) -> str:
    return f"{value:.3f}"
