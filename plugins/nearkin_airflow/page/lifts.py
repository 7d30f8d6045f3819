"""A split test's verdict and outcomes, and each arm's lift by day as a line in its interval."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from nearkin.results.manifest import Manifest
from nearkin.split.arms import Division
from nearkin.split.outcomes import MEASURES
from nearkin_airflow.page.figures import reported

# The first days' intervals are so wide that they would flatten the rest, so the plot ends at this multiple of the last.
_ZOOM = 2


@dataclass(frozen=True)
class Plot:
    """Drawn in a box 100 wide and 100 high, with no lift at half its height."""

    arm: str
    points: dict[str, list[float]]
    """By day: the lift, and the two ends of its interval."""
    extent: float
    """The lift at the top of the box. All arms' plots share it."""

    @property
    def line(self) -> str:
        return " ".join(self._along(0))

    @property
    def band(self) -> str:
        return " ".join([*self._along(1), *reversed(self._along(2))])

    def _along(self, place: int) -> list[str]:
        """A single day is drawn across the whole width."""
        days, heights = map(date.fromisoformat, self.points), [one[place] / self.extent for one in self.points.values()]
        steps = [day.toordinal() for day in days]
        if len(steps) == 1:
            steps, heights = [0, 1], 2 * heights
        across = (100 * (step - steps[0]) / (steps[-1] - steps[0]) for step in steps)
        return [f"{x:.2f},{50 - 50 * height:.2f}" for x, height in zip(across, heights, strict=True)]


def split_test(manifest: Manifest) -> dict[str, Any] | None:
    """What the overview shows of a split test. None for any other result."""
    if not (users := reported(manifest, "assign").get("users")):
        return None
    report, arms = reported(manifest, "outcomes"), Division.of(manifest.settings).arms
    by_day = {
        str(date.fromisoformat(manifest.settings["since"]) + timedelta(step)): lifts
        for step, lifts in enumerate(report.get("lifts", ()))
    }
    lifts = {arm.label: {day: one[arm.label] for day, one in by_day.items() if one[arm.label]} for arm in arms[1:]}
    reaches = [[max(map(abs, point)) for point in points.values()] for points in lifts.values() if points]
    extent = max((min(max(one), _ZOOM * one[-1]) for one in reaches), default=0) or 1
    plots = [Plot(arm, points, extent) for arm, points in lifts.items() if points]
    return report | {"arms": arms, "users": users, "plots": plots, "words": MEASURES}
