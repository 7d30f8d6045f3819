"""A split test's verdict and outcomes, and each arm's lift by day as a line in its interval."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from nearkin.results.manifest import Manifest
from nearkin.split.arms import Division
from nearkin.split.outcomes import MEASURES
from nearkin_airflow.page.figures import reported

# The first days' intervals are so wide that they would flatten the rest, so the plot ends at this multiple of the last.
_ZOOM = 3


@dataclass(frozen=True)
class Plot:
    """Drawn in a box 100 wide and 100 high, with no lift at half its height."""

    arm: str
    points: dict[str, list[float]]
    """By day: the lift, and the two ends of its interval."""

    @property
    def extent(self) -> float:
        """The lift at the top of the box."""
        widest = [max(map(abs, point)) for point in self.points.values()]
        return min(max(widest), _ZOOM * widest[-1]) or 1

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
    plots = (
        Plot(arm.label, {day: one[arm.label] for day, one in by_day.items() if one[arm.label]}) for arm in arms[1:]
    )
    return report | {"arms": arms, "users": users, "plots": [one for one in plots if one.points], "words": MEASURES}
