"""How fresh a link is, and where to cut a network in time. Times are seconds since 1970."""

from typing import NamedTuple

import numpy as np

from nearkin.arrays import Array

SAMPLED_TIMES = 1 << 20
"""About how many times are looked at to choose a cut."""


class Clock(NamedTuple):
    """Turns links' times into their freshness."""

    now: float
    """The time of the newest link."""
    span: float
    """The age, in seconds, at which a link counts half."""

    @classmethod
    def of(cls, now: float, times: Array) -> "Clock":
        """A clock whose span is a quarter of the links' median age.

        It follows the network's own pace, so it doesn't matter whether that grew in weeks or in years.
        """
        return cls(float(now), float(now - np.median(times)) / 4 or 1.0)

    def freshness(self, times: Array) -> Array:
        """For each time, a number from 1, for now, down toward 0."""
        return self.span / (self.span + self.now - times)


def cut_before(times: Array, share: float) -> float | None:
    """The time after which about ``share`` of the times come, or None if all are the same."""
    earlier = times[times < times.max(initial=-np.inf)]
    return float(min(np.quantile(times, 1 - share, method="lower"), earlier.max())) if len(earlier) else None
