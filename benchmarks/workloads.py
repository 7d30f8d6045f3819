"""Synthetic ratings and orders with the long tails of real ones. They measure only speed."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from benchmarks.measure import SCRATCH

_BATCH_USERS = 20_000
_SCHEMA = pa.schema({"user": pa.int64(), "item": pa.int64(), "rating": pa.float32()})


@dataclass(frozen=True)
class Workload:
    """A user draws ``base + spread × lognormal(0, 1.15)`` times; item r has weight ``(r + shift) ** -slope``."""

    users: int
    items: int
    base: int
    spread: float
    shift: float
    slope: float

    @property
    def popularity(self) -> np.ndarray:
        weights = (np.arange(self.items) + self.shift) ** -self.slope
        return weights / weights.sum()


WORKLOADS = {
    "dense10m": Workload(users=70_000, items=10_700, base=20, spread=88.0, shift=60, slope=1.45),
    "wide10m": Workload(users=1_000_000, items=300_000, base=1, spread=4.9, shift=30, slope=1.0),
}


def ratings_file(name: str, scale: float = 1.0) -> Path:
    """A ``user,item,rating`` file with no header, made on first use. ``scale`` multiplies the users."""
    file = SCRATCH / f"{name}-x{scale:g}.csv"
    if not file.exists():
        SCRATCH.mkdir(parents=True, exist_ok=True)
        draft = file.with_suffix(".draft")
        _write(WORKLOADS[name], int(WORKLOADS[name].users * scale), draft)
        draft.rename(file)
    return file


def _write(workload: Workload, users: int, file: Path) -> None:
    random = np.random.default_rng(0)
    popularity = workload.popularity
    ids_by_rank = 1 + random.permutation(workload.items)
    with csv.CSVWriter(file, _SCHEMA, write_options=csv.WriteOptions(include_header=False)) as writer:
        for start in range(1, users + 1, _BATCH_USERS):
            batch = np.arange(start, min(start + _BATCH_USERS, users + 1))
            draws = workload.base + (workload.spread * random.lognormal(0, 1.15, len(batch))).astype(np.int64)
            drawn = random.choice(workload.items, draws.sum(), p=popularity)
            cells = random.permutation(np.unique(batch.repeat(draws) * workload.items + drawn))
            user, rank = np.divmod(cells, workload.items)
            half_stars = random.integers(1, 11, len(cells))
            writer.write(pa.table([user, ids_by_rank[rank], (half_stars / 2).astype(np.float32)], schema=_SCHEMA))


_TASTES, _DAYS, _START = 300, 60, 1_767_225_600
_ORDERS = pa.schema({"user": pa.int64(), "item": pa.int64(), "time": pa.int64()})


def orders_file(users: int = 1_000_000, items: int = 300_000) -> Path:
    """A ``user,item,time`` file of 60 days in which a ranker finds something to learn, made on first use.

    Users and popularity are those of ``wide10m``, with one more row each. Six in ten rows are of one of the user's two
    tastes, two follow the item before them, one repeats an earlier row, and one is by popularity alone.
    """
    file = SCRATCH / f"orders-{users}-{items}.csv"
    if not file.exists():
        SCRATCH.mkdir(parents=True, exist_ok=True)
        random, workload = np.random.default_rng(0), replace(WORKLOADS["wide10m"], items=items, base=2)
        ids_by_rank = 1 + random.permutation(items)
        with csv.CSVWriter(draft := file.with_suffix(".draft"), _ORDERS) as writer:
            for start in range(1, users + 1, _BATCH_USERS):
                owners, ranks, times = _orders(workload, min(_BATCH_USERS, users + 1 - start), random)
                writer.write(pa.table([start + owners, ids_by_rank[ranks], times], schema=_ORDERS))
        draft.rename(file)
    return file


def _orders(workload: Workload, users: int, random: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Each row's user from 0, its item's rank and its time. The item of rank r is of the taste r modulo 300."""
    lengths = workload.base + (workload.spread * random.lognormal(0, 1.15, users)).astype(np.int64)
    owners = np.arange(users).repeat(lengths)
    count = len(owners)
    steps = np.arange(count) - (np.cumsum(lengths) - lengths)[owners]
    ranks, kinds = random.choice(workload.items, count, p=workload.popularity), random.integers(10, size=count)
    tastes = random.integers(_TASTES, size=(users, 2))[owners, random.integers(2, size=count)]
    ranks = np.where(kinds < 6, ranks - ranks % _TASTES + tastes, ranks) % workload.items
    for step in range(1, lengths.max()):
        rows = np.flatnonzero(steps == step)
        follows, repeats = rows[(kinds[rows] == 6) | (kinds[rows] == 7)], rows[kinds[rows] == 8]
        ranks[follows] = (ranks[follows - 1] + _TASTES * random.integers(1, 4, len(follows))) % workload.items
        ranks[repeats] = ranks[repeats - random.integers(1, step + 1, len(repeats))]
    seconds = random.integers(_DAYS * 86_400, size=count)
    return owners, ranks, _START + seconds[np.lexsort((seconds, owners))]
