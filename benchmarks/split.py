"""``python -m benchmarks split``: simulated split tests on Online Retail's customers, read every day.

Each test deals the real customers into two arms at random. Their real orders then show how often equal arms get a
winner. With one arm's spending multiplied, they show how often that lift is found.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from benchmarks.measure import PUBLIC_DATA
from nearkin.arrays import Array
from nearkin.split.statistics import Past, Predictor, Sums, capped, difference, reach

STARTS = ("2011-03-01", "2011-06-01", "2011-09-15")
DAYS = 84
EQUAL_TESTS, LIFTED_TESTS = 2000, 100
"""For each start."""
REACHES = np.array([reach(day, 1) for day in range(1, DAYS + 1)])[:, None]


@dataclass(frozen=True)
class Period:
    spent: Array
    """By day and customer: what they have spent since the start, less returns."""
    predictor: Predictor


def periods() -> list[Period]:
    orders = pd.read_csv(PUBLIC_DATA / "retail/orders.csv.gz", parse_dates=["InvoiceDate"]).dropna(subset="CustomerID")
    orders = orders.merge(pd.read_csv(PUBLIC_DATA / "retail/catalogue.csv.gz"), on="StockCode")
    found = []
    for start in STARTS:
        rows = orders.assign(day=(orders.InvoiceDate - pd.Timestamp(start)).dt.days).query(f"day < {DAYS}")
        users, ids = pd.factorize(rows.CustomerID)
        days, values = rows.day.to_numpy(), (rows.Quantity * rows.UnitPrice).to_numpy()
        past, daily, before = Past(len(ids)), np.zeros((DAYS, len(ids))), days < 0
        past.add(users[before], -days[before], values[before])
        np.add.at(daily, (days[~before], users[~before]), values[~before])
        found.append(Period(daily.cumsum(0), past.predictor()))
    return found


def compare(surprises: Array, in_arm: Array, share: float) -> tuple[Array, Array]:
    """Differences and their errors, by day and test. ``in_arm`` has a row a customer and a column a test."""
    squares = surprises**2
    arm = Sums(share, surprises @ in_arm, squares @ in_arm)
    first = Sums(1 - share, surprises.sum(1)[:, None] - arm.surprises, squares.sum(1)[:, None] - arm.squares)
    return difference(arm, first, len(in_arm))


def surprises_of(period: Period, outcomes: Array) -> Array:
    return np.array([period.predictor.surprises(capped(day)) for day in outcomes])


def false_winners(period: Period, share: float, tests: int, random: np.random.Generator) -> list[float]:
    """The share of tests with a winner on some day: by value, by buyers, and by value with a plain t-test."""
    in_arm = (random.random((period.spent.shape[1], tests)) < share).astype(float)
    measures = (compare(surprises_of(period, one), in_arm, share) for one in (period.spent, 1.0 * (period.spent > 0)))
    wins = [abs(found) > REACHES * error for found, error in measures]
    means, variances = [], []
    for members in (in_arm, 1 - in_arm):
        means.append(period.spent @ members / members.sum(0))
        variances.append((period.spent**2 @ members / members.sum(0) - means[-1] ** 2) / members.sum(0))
    wins.append(abs(means[0] - means[1]) > 1.96 * np.sqrt(sum(variances)))
    return [one.any(0).mean() for one in wins]


def lifted(period: Period, lift: float, tests: int, random: np.random.Generator) -> tuple[Array, Array]:
    """Lifts and their intervals' half-widths, by day and test, as shares of the first arm's capped mean."""
    lifts, widths = np.empty((2, DAYS, tests))
    for test in range(tests):
        in_arm = random.random(period.spent.shape[1]) < 0.5
        outcomes = np.array([capped(day) for day in period.spent * (1 + lift * in_arm)])
        surprises = np.array([period.predictor.surprises(day) for day in outcomes])
        found, error = compare(surprises, 1.0 * in_arm[:, None], 0.5)
        base = abs(outcomes[:, ~in_arm].mean(1))
        lifts[:, test], widths[:, test] = found[:, 0] / base, (REACHES * error)[:, 0] / base
    return lifts, widths


def half_widths(period: Period) -> list[list[float]]:
    """After 4, 8 and 12 weeks, as shares of the mean: plain, capped, and capped with the past taken out."""
    found = []
    for day in (27, 55, 83):
        plain = period.spent[day]
        less = capped(plain)
        ways = (plain - plain.mean(), plain), (less - less.mean(), less), (period.predictor.surprises(less), less)
        found.append([REACHES[day, 0] * 2 * np.sqrt((left**2).sum()) / whole.sum() for left, whole in ways])
    return found


def main(repeats: int) -> None:
    random, tried = np.random.default_rng(0), periods()
    print(f"Customers: {', '.join(f'{one.spent.shape[1]:,}' for one in tried)}")
    print("\n| shares | false winners, by value | by buyers | by a t-test of value |\n|---|--:|--:|--:|")
    for share in (0.5, 0.1):
        rates = np.array([false_winners(one, share, EQUAL_TESTS, random) for one in tried])
        cells = (f"{mean:.1%} (worst {most:.1%})" for mean, most in zip(rates.mean(0), rates.max(0), strict=True))
        print(f"| {1 - share:.0%} and {share:.0%} | {' | '.join(cells)} |")
    print("\n| half of the interval | plain | capped | capped, less the past |\n|---|--:|--:|--:|")
    for weeks, row in zip((4, 8, 12), np.mean([half_widths(one) for one in tried], 0), strict=True):
        print(f"| after {weeks} weeks | {' | '.join(f'{width:.0%}' for width in row)} |")
    print("\n| true lift | found in 4 weeks | in 8 | in 12 | measured lift | interval holds the true one |")
    print("|---|--:|--:|--:|--:|--:|")
    for lift in (0.1, 0.2, 0.3, 0.5):
        lifts, widths = np.concatenate([lifted(one, lift, LIFTED_TESTS, random) for one in tried], axis=2)
        found = [(lifts > widths)[:days].any(0).mean() for days in (28, 56, 84)]
        cells = (f"{one:.0%}" for one in (*found, lifts[-1].mean(), (abs(lifts - lift) < widths)[-1].mean()))
        print(f"| {lift:.0%} | {' | '.join(cells)} |", flush=True)
