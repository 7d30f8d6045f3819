"""Synthetic ratings with the long tails of real ones. They have no taste in them, so they measure only speed."""

from dataclasses import dataclass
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
