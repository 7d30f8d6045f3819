"""``python -m benchmarks.billion [COPIES]``: one run of a billion ratings, which must stay within 4 GiB.

The input is ``dense10m`` many times over, each time with other users, as Parquet. So the right result is known:
every copy of a user has that user's list, and each score is as many times larger. It needs 40 GB of disk.
"""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from benchmarks.measure import SCRATCH, THREADS, measure, measure_warm, require
from benchmarks.recommend import nearkin
from benchmarks.workloads import WORKLOADS, ratings_file

_USERS = WORKLOADS["dense10m"].users
# The packed users are memory-mapped beside this, and take 2.5 GiB.
_MEMORY = "1G"
_MOST_BYTES = 4 << 30


def _write_copies(folder: Path, copies: int) -> int:
    """Returns the number of ratings."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    rows = csv.read_csv(ratings_file("dense10m"), csv.ReadOptions(column_names=["user", "item", "rating"]))

    def write(copy: int) -> None:
        pq.write_table(rows.set_column(0, "user", pc.add(rows["user"], copy * _USERS)), folder / f"{copy:04d}.parquet")

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(write, range(copies)))
    return copies * len(rows)


def _check(result: Path, original: Path, copies: int) -> None:
    wanted, done = pq.read_table(original / "recommendations"), 0
    users, items, scores = (wanted[name].to_numpy() for name in ("user", "item", "score"))
    for part in map(pq.read_table, sorted((result / "recommendations").glob("*.parquet"))):
        copy, row = np.divmod(np.arange(done, done + len(part)), len(wanted))
        expected = {"user": users[row] + copy * _USERS, "item": items[row], "score": scores[row] * copies}
        for name, values in expected.items():
            require(np.array_equal(part[name], values), f"the column {name}, from row {done:,}")
        done += len(part)
    require(done == copies * len(wanted), "the number of rows")


def main(repeats: int, copies: int = 102) -> None:
    original, folder = nearkin(ratings_file("dense10m"), "original"), SCRATCH / "copies"
    large = nearkin(folder, "billion", "--memory", _MEMORY)
    measure_warm(original)
    ratings = _write_copies(folder, copies)
    cost = measure(large)
    print("\n| ratings | users | `--memory` | seconds | peak MiB |\n|--:|--:|--:|--:|--:|")
    print(f"| {ratings:,} | {copies * _USERS:,} | {_MEMORY} | {cost.seconds:.0f} | {cost.peak_bytes / 2**20:,.0f} |")
    _check(large.output, original.output, copies)
    for made in (folder, large.output):
        shutil.rmtree(made)
    if cost.peak_bytes > _MOST_BYTES:
        sys.exit("That is more than 4 GiB.")


if __name__ == "__main__":
    main(1, *map(int, sys.argv[1:]))
