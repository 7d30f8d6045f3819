"""Draws a sketch. It uses no global state of matplotlib, so it may run beside other threads."""

from dataclasses import dataclass
from textwrap import fill

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator

from nearkin.arrays import Array
from nearkin.contract.block import Block
from nearkin.groups.sketch import COLOURS
from nearkin.units import counted

_PALETTE = to_rgba_array(COLOURS)
_INK, _FAINT, _GREY, _GRID = "#1f2937", "#586b75", "#9aa5b4", "#e8ebf0"
_MOST_NUMBERED = 40
_MOST_IN_LEGEND, _MOST_SUMMARISED = 12, 6
# Narrow, so that 11 points are still 11 pixels on a phone.
_INCHES, _POINTS, _LETTERS = (4.6, 6.2), 11, 42


@dataclass(frozen=True)
class Picture:
    sketch: Block
    features: list[str]
    scale: str
    points: int
    summaries: list[str]

    def decision_graph(self) -> Figure:
        count, density, delta = self._count, self.sketch["density"], self.sketch["delta"]
        figure = _figure("Decision graph")
        upper, lower = figure.subplots(2, 1, height_ratios=[1.4, 1])
        _note(upper, f"Centres are in a crowd, and far from any user in a denser one. {self._sampled}")
        upper.scatter(density[count:], delta[count:], s=12, color=_GREY, alpha=0.55, linewidths=0)
        self._mark_centres(upper, density, delta)
        _style(upper, "density", "distance to a denser user")

        shown = min(len(density), max(20, 2 * count))
        places, products = np.argsort(np.argsort(-density * delta, kind="stable")) + 1, (density * delta)[:shown]
        lower.scatter(places[count:shown], products[count:], s=26, color=_GREY, linewidths=0)
        lower.scatter(places[:count], products[:count], s=46, color=self._colours[:count], linewidths=0)
        _note(lower, f"{counted(count, 'group')}, with centres in colour. A gap after them means that they are clear.")
        if products.min() > 0:
            lower.set_yscale("log")
            few_decades = products.max() < 1000 * products.min()
            lower.yaxis.set_major_locator(LogLocator(subs=(1, 3) if few_decades else (1,)))
            lower.minorticks_off()
        lower.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
        _style(lower, "candidate centres, in order", "density × distance")
        return figure

    def groups(self) -> Figure:
        x, y, firmness, sizes = (self.sketch[name] for name in ("x", "y", "firmness", "sizes"))
        weights, colours = self.sketch["weights"], self._colours
        notes = ["Numbers mark centres, and paler dots belong less firmly."]
        notes += ["Larger dots are more users."] * int(weights.max() > 1)
        across, up = self._bounds(x), self._bounds(y)
        outside = int(weights[(x != x.clip(*across)) | (y != y.clip(*up))].sum())
        notes += [f"Off the chart: {counted(outside, 'user')}."] * bool(outside)
        title = f"{counted(int(sizes.sum()), 'user')} in {counted(self._count, 'group')}"
        figure = _figure(title)
        axes = figure.subplots()
        _note(axes, " ".join([*notes, self._sampled]))

        areas = np.clip(12_000 / len(x), 5, 26) * np.minimum(np.sqrt(weights), 50)
        colours[:, 3] = 0.15 + 0.7 * firmness
        order = np.argsort(-areas, kind="stable")
        axes.scatter(x[order], y[order], s=areas[order], color=colours[order], linewidths=0)
        self._mark_centres(axes, x, y)
        if "axes" in self.sketch:
            _style(axes, *(self._mixture(axis) for axis in self.sketch["axes"].reshape(2, -1)))
            axes.tick_params(labelbottom=False, labelleft=False)
        else:
            scale = "" if self.scale == "none" else f" ({self.scale} scale)"
            _style(axes, *[*(name + scale for name in self.features), "density"][:2])
        if outside:
            axes.set(xlim=across, ylim=up)

        entries = [
            Line2D([], [], marker="o", linestyle="", color=colour, label=self._label(group))
            for group, colour in enumerate(self._colours[: min(self._count, _MOST_IN_LEGEND)])
        ]
        if self._count > _MOST_IN_LEGEND:
            entries.append(Line2D([], [], linestyle="", label=f"and {self._count - _MOST_IN_LEGEND:,} more"))
        legend = figure.legend(
            handles=entries,
            loc="outside lower left",
            ncols=1 if self._is_summarised else 2,
            frameon=False,
            labelcolor=_INK,
            fontsize=_POINTS,
            handletextpad=0,
            labelspacing=0.3,
            borderpad=0,
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
        return figure

    @property
    def _count(self) -> int:
        return len(self.sketch["sizes"])

    @property
    def _colours(self) -> Array:
        return _PALETTE.take(self.sketch["groups"] - 1, axis=0, mode="wrap")

    @property
    def _sampled(self) -> str:
        shown = len(self.sketch["x"])
        return f"Shown: {shown:,} of {self.points:,} profiles." if shown < self.points else ""

    @property
    def _is_summarised(self) -> bool:
        return 1 < self._count <= _MOST_SUMMARISED

    def _label(self, group: int) -> str:
        size = f"{group + 1}: {counted(int(self.sketch['sizes'][group]), 'user')}"
        return _wrapped(f"{size}, {self.summaries[group].partition(', ')[0]}", 1) if self._is_summarised else size

    def _bounds(self, values: Array) -> tuple[float, float]:
        """A few far-off users mustn't squeeze all others into a corner. No centre is left out."""
        most = np.quantile(values, [0.01, 0.99], weights=self.sketch["weights"], method="inverted_cdf")
        inner = np.append(most, values[: self._count])
        margin = np.ptp(inner) or np.ptp(values) or 1
        low, high = max(values.min(), inner.min() - margin / 4), min(values.max(), inner.max() + margin / 4)
        return low - margin / 12, high + margin / 12

    def _mixture(self, axis: Array) -> str:
        """The features that change most along it. Its numbers would mean nothing."""
        main = [feature for feature in np.argsort(-np.abs(axis))[:3] if abs(axis[feature]) >= np.abs(axis).max() / 2]
        sides = {
            "higher": [each for each in main if axis[each] > 0],
            "lower": [each for each in main if axis[each] < 0],
        }
        words = (f"{way} {', '.join(self.features[each] for each in some)}" for way, some in sides.items() if some)
        return f"{'; '.join(words)} →"

    def _mark_centres(self, axes: Axes, x: Array, y: Array) -> None:
        count, colours = self._count, self._colours
        axes.scatter(x[:count], y[:count], s=40, color=colours[:count], edgecolors="white", linewidths=1.4, zorder=3)
        # Where they overlap, the first centres lie on top.
        for centre in reversed(range(count if count <= _MOST_NUMBERED else 0)):
            disc = {"boxstyle": "circle,pad=0.25", "facecolor": colours[centre], "edgecolor": "white"}
            label = axes.text(x[centre], y[centre], str(centre + 1), ha="center", va="center", bbox=disc)
            label.set(color="white", size=10, weight="bold", in_layout=False)


def _figure(title: str) -> Figure:
    figure = Figure(figsize=_INCHES, dpi=200, facecolor="white", layout="constrained")
    figure.suptitle(title, x=0.01, ha="left", size=_POINTS + 2, weight="bold", color=_INK)
    return figure


def _note(axes: Axes, text: str) -> None:
    axes.set_title(fill(text, _LETTERS), loc="left", size=_POINTS - 0.5, color=_FAINT)


def _wrapped(text: str, lines: int) -> str:
    return fill(text, _LETTERS, max_lines=lines, placeholder=" ...")


def _style(axes: Axes, across: str, up: str) -> None:
    axes.set_xlabel(_wrapped(across, 2), size=_POINTS, color=_INK, parse_math=False)
    axes.set_ylabel(_wrapped(up, 2), size=_POINTS, color=_INK, parse_math=False)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(lambda value, _: f"{value:,g}" if abs(value) < 10_000 else EngFormatter(sep="")(value))
    axes.locator_params(axis="x", nbins=6)
    axes.spines[:].set_visible(False)
    axes.tick_params(which="both", length=0, labelsize=_POINTS - 0.5, colors=_FAINT)
    axes.grid(color=_GRID)
    axes.set_axisbelow(True)
