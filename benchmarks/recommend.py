"""``nearkin recommend`` beside implicit too, its floor, its first run, and its rows within little memory."""

import sys
from itertools import zip_longest
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.floor import floor_seconds
from benchmarks.measure import NEARKIN, SCRATCH, THREADS, Contender, cold_seconds, measure, print_race, race, require
from benchmarks.workloads import WORKLOADS, ratings_file

PEERS = ("similaripy", "implicit")
# The peers cut ties at the hundredth neighbour arbitrarily, which changes some scores.
_LEAST_AGREEMENT = 0.9


def nearkin(source: Path, name: str = "nearkin", *options: str | int, threads: int = THREADS) -> Contender:
    output = SCRATCH / "".join(filter(str.isalnum, name))
    return Contender(name, [NEARKIN, "recommend", source, "--output", output, "--threads", threads, *options], output)


def peer(name: str, source: Path) -> Contender:
    output = SCRATCH / f"{''.join(filter(str.isalnum, name))}.parquet"
    return Contender(name, [sys.executable, "-m", "benchmarks.recommend_peers", name, source, output, THREADS], output)


def agreement(ours: Contender, theirs: Contender) -> float:
    """The share of Nearkin's recommendations that the peer makes too."""
    pair = ["user", "item"]
    made = pq.read_table(ours.output / "recommendations", columns=pair)
    shared = made.join(pq.read_table(theirs.output, columns=pair), pair, join_type="left semi")
    require(len(shared) >= _LEAST_AGREEMENT * len(made), f"{theirs.name} shares {len(shared):,} of {len(made):,} rows")
    return len(shared) / len(made)


def same_rows(first: Path, second: Path) -> bool:
    """A column at a time, so that large results fit."""
    for table in ("recommendations", "similar_items"):
        names = [pq.ParquetDataset(result / table).schema.names for result in (first, second)]
        for ours, theirs in zip_longest(*names):
            if not pq.read_table(first / table, columns=[ours]).equals(pq.read_table(second / table, columns=[theirs])):
                return False
    return True


def main(repeats: int) -> None:
    for workload in WORKLOADS:
        source = ratings_file(workload)
        ours, peers = nearkin(source), [peer(name, source) for name in PEERS]
        print_race(workload, race([ours, *peers], repeats))
        print("\nShared rows:", ", ".join(f"{other.name} {agreement(ours, other):.1%}" for other in peers))
        print(f"Floor: {floor_seconds(source, ours.output, repeats):.2f} s")
        small = nearkin(source, "small", "--memory", "256M")
        cost = measure(small)
        require(same_rows(ours.output, small.output), "--memory 256M changed the rows")
        print(f"With --memory 256M: the same rows, in {cost.seconds:.2f} s and {cost.peak_bytes / 2**20:,.0f} MiB")
    print(f"\nFirst run, compiling: {cold_seconds(nearkin(ratings_file('dense10m'))):.1f} s on dense10m")
