"""The page's bar charts. The templates draw them in HTML, so that their text keeps its size at any width."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from nearkin.results.manifest import Manifest
from nearkin_airflow.page.figures import Figure, figures, reported
from nearkin_airflow.page.results import Results
from nearkin_airflow.page.wording import number


class Bar(NamedTuple):
    name: str
    value: float | None


@dataclass(frozen=True)
class Chart:
    bars: list[Bar]
    ticks: dict[int, str]
    """By the number of bars before each."""
    write: Callable[[float], str] = number

    @property
    def tallest(self) -> float:
        return max((bar.value or 0 for bar in self.bars), default=0)


def trends(results: Results, shown: Manifest, days: list[str]) -> Iterator[tuple[Figure, Chart | None]]:
    """The figures that are followed from day to day, as they are in the result shown, and on those days."""
    by_day = {day: figures(results, manifest) for day in days if (manifest := results.manifest(day))}
    for name, figure in figures(results, shown).items():
        if figure.trend:
            values = {day: found[name].value for day, found in by_day.items() if name in found}
            chart = _trend(figure, values, days) if len(by_day) > 1 else None
            if figure.value is not None or chart:
                yield figure, chart


def _trend(figure: Figure, values: Mapping[str, float | None], days: list[str]) -> Chart | None:
    if all(value is None for value in values.values()):
        return None
    return Chart([Bar(day, values.get(day)) for day in days], {0: days[0], len(days): days[-1]}, figure.write)


def histogram(manifest: Manifest) -> tuple[Chart, int] | None:
    """Of the distances above 0, and how many are exactly 0."""
    found = reported(manifest, "pairwise_distance").get("histogram", {})
    if not found.get("counts"):
        return None
    edges, counts = found["edges"], found["counts"]
    bars = [Bar(f"{number(low)} to {number(high)}", n) for (low, high), n in zip(pairwise(edges), counts, strict=True)]
    ticks = {place: f"{edges[place]:g}" for step in range(5) for place in [round(step * len(counts) / 4)]}
    return Chart(bars, ticks), found["zeros"]


def stages(results: Results, shown: Manifest, days: list[str]) -> dict[str, dict[str, Chart]]:
    """By stage: each counter on those days, and under an empty name the seconds. Empty if there is only one day."""
    manifests = {day: manifest for day in days if (manifest := results.manifest(day))}
    found: dict[str, dict[str, Chart]] = {}
    for name, stage in shown.stages.items() if len(manifests) > 1 else ():
        by_day = {day: one.stages[name] for day, one in manifests.items() if name in one.stages}
        values = {day: {"": one.seconds, **one.counters} for day, one in by_day.items()}
        found[name] = {
            counter: Chart([Bar(day, values.get(day, {}).get(counter)) for day in days], {})
            for counter in ("", *stage.counters)
        }
    return found
