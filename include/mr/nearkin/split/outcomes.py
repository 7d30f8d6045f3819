"""What each arm has earned on each day of a test, and what that shows, in a sentence."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nearkin.arrays import Array
from nearkin.split.arms import Arm
from nearkin.split.statistics import Predictor, Sums, capped, difference, more_days, reach
from nearkin.units import counted

MEASURES = {"buyers": "the share who bought", "value": "value per user"}


@dataclass(frozen=True)
class Outcome:
    """A row of the table ``outcomes``, and the same difference and interval as shares of the first arm's mean."""

    arm: str
    measure: str
    users: int
    mean: float | None
    difference: float | None = None
    low: float | None = None
    high: float | None = None
    lift: list[float] | None = None


def compare(
    arms: Sequence[Arm], assigned: Array, predictor: Predictor, measure: str, spent: Array, days: int
) -> list[Outcome]:
    """Each arm's outcome after so many days, given each user's arm and what they have spent, less returns."""
    # Returning all that was bought must leave 0, whatever the order of the sum.
    plain = spent if measure == "value" else 1.0 * (spent > 1e-9)
    limited = capped(plain)
    surprises = predictor.surprises(limited)
    users = np.bincount(assigned, minlength=len(arms))
    totals, bases, *sums = (np.bincount(assigned, one, len(arms)) for one in (plain, limited, surprises, surprises**2))
    by_arm = [Sums(arm.percent / 100, *theirs) for arm, *theirs in zip(arms, *sums, strict=True)]
    outcomes = []
    for number, (arm, size) in enumerate(zip(arms, users.tolist(), strict=True)):
        outcome = Outcome(arm.label, measure, size, float(totals[number] / size) if size else None)
        if number and size and users[0]:
            found, error = map(float, difference(by_arm[number], by_arm[0], len(assigned)))
            # Where all users are alike, as before the first order, what is left of the error is rounding.
            if error > 1e-12 * abs(limited).max():
                low, high = (found + side * reach(days, len(arms) - 1) * error for side in (-1, 1))
                base = float(bases[0] / users[0])
                lift = [round(one / base, 4) for one in (found, low, high)] if base > 0 else None
                outcome = replace(outcome, difference=found, low=low, high=high, lift=lift)
        outcomes.append(outcome)
    return outcomes


def verdict(outcomes: Sequence[Outcome], days: int) -> tuple[str | None, str]:
    """The winner by one measure, if there is one, and the sentence that says so or estimates the wait."""
    first, *others = outcomes
    after = f"After {counted(days, 'day')}"
    judged = [(one, one.difference, one.low, one.high) for one in others]
    known = [
        (one, found, low, high)
        for one, found, low, high in judged
        if found is not None and low is not None and high is not None
    ]
    if not known:
        return None, f"{after} there are too few orders to compare the arms."
    best, found, low, high = max(known, key=lambda row: (row[2] > 0, row[3] >= 0, row[1]))
    lift, least, most = (
        (f"{one:+.1%}" for one in best.lift) if best.lift else (f"{one:+.3g}" for one in (found, low, high))
    )
    how = f"{best.arm} is at {lift} against {first.arm} in {MEASURES[best.measure]} (between {least} and {most})"
    if low > 0 or (high < 0 and len(known) == len(others)):
        winner = best.arm if low > 0 else first.arm
        return winner, f"{after} {winner} wins: {how}."
    if wait := more_days(found, (high - low) / 2, days, len(others)):
        return (
            None,
            f"{after} there is no winner yet: {how}. If that holds, it needs about {counted(wait, 'more day')}.",
        )
    return None, f"{after} there is no winner yet: {how}. If that holds, it would take over a year to show."
