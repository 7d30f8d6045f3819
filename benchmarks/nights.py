"""What a night with a window of 28 days costs on a shop's 30th day, and on its 365th.

Every day has as many rows, from the same users. A night finds the earlier days already parsed, as it would in use.
"""

import shutil
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from benchmarks.measure import SCRATCH, Measurement, measure_command, typical
from benchmarks.recommend import nearkin
from benchmarks.workloads import WORKLOADS

_AGES = (30, 365)
_WINDOW_DAYS = 28
_ROWS_A_DAY = 50_000
_USERS = 300_000
_OPENING = date(2024, 1, 1)


def _day(age: int) -> date:
    return _OPENING + timedelta(age - 1)


def _write_day(shop: Path, age: int) -> None:
    folder, random, items = shop / f"dt={_day(age)}", np.random.default_rng(age), WORKLOADS["wide10m"]
    if not (folder / "_SUCCESS").exists():
        folder.mkdir(parents=True, exist_ok=True)
        users = (_USERS * random.random(_ROWS_A_DAY) ** 2).astype(np.int64)
        drawn = random.choice(items.items, _ROWS_A_DAY, p=items.popularity)
        rows = pa.table({"user": users, "item": drawn, "rating": random.integers(1, 6, _ROWS_A_DAY)})
        csv.write_csv(rows, folder / "ratings.csv")
        (folder / "_SUCCESS").touch()


def _night(shop: Path, age: int, name: str, *options: str) -> Measurement:
    return measure_command(nearkin(shop, name, "--day", str(_day(age)), "--window-days", _WINDOW_DAYS, *options))


def main(repeats: int) -> None:
    shop = SCRATCH / "shop"
    for age in range(1, max(_AGES) + repeats):
        _write_day(shop, age)
    for age in _AGES:
        shutil.rmtree(SCRATCH / f"night{age}", ignore_errors=True)
        _night(shop, age - 1, f"night{age}")
    rounds = [[_night(shop, age + later, f"night{age}") for age in _AGES] for later in range(repeats)]
    costs = [typical(runs) for runs in zip(*rounds, strict=True)]
    print("\n| day | rows so far | CPU seconds | against day 30 | peak MiB |\n|--:|--:|--:|--:|--:|")
    for age, cost in zip(_AGES, costs, strict=True):
        spent = f"{cost.cpu_seconds:.2f} | {cost.cpu_seconds / costs[0].cpu_seconds:.2f}×"
        print(f"| {age} | {age * _ROWS_A_DAY:,} | {spent} | {cost.peak_bytes / 2**20:,.0f} |")
