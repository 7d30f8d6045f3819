"""``python -m benchmarks.ratios [GROUP...]``: every job beside its peer, as the table in docs/benchmarks.md.

The groups are dense10m, wide10m, public and pairs. Each row is printed as soon as it is known.
"""

import sys
from functools import partial

import numpy as np
import pyarrow.parquet as pq

from benchmarks import distances
from benchmarks.measure import PUBLIC_DATA, Contender, Measurement, race, require
from benchmarks.real import public_ratings
from benchmarks.recommend import agreement, nearkin, peer
from benchmarks.workloads import WORKLOADS, ratings_file

# The library has no log-likelihood ratio, and its cosine is the nearest job.
_PEER_OF = {
    "cooccurrence": "similaripy",
    "rp3beta": "similaripy's rp3beta",
    "cosine": "similaripy's cosine",
    "loglikelihood": "similaripy's cosine",
}
# The peer sums in float32, and cuts ties at the hundredth neighbour arbitrarily.
_TOLERANCE = 1e-4
_LEAST_AGREEMENT = 0.9
_ENOUGH_SECONDS = 7


def _print_row(job: str, data: str, ours: Measurement, peer_name: str, theirs: Measurement) -> None:
    costs = [f"{one.seconds:.2f} | {one.peak_bytes / 2**20:,.0f}" for one in (ours, theirs)]
    ratio = theirs.seconds / ours.seconds
    print(f"| {job} | {data} | {costs[0]} | {peer_name} | {costs[1]} | **{ratio:.1f}×** |", flush=True)


def _check_scores(ours: Contender, theirs: Contender) -> None:
    by_rank = [("user", "ascending"), ("score", "descending")]
    first, second = (pq.read_table(path).sort_by(by_rank) for path in (ours.output / "recommendations", theirs.output))
    require(np.array_equal(first["user"], second["user"]), "the lengths of the lists")
    share = np.isclose(first["score"], second["score"], rtol=_TOLERANCE, atol=0).mean()
    require(share >= _LEAST_AGREEMENT, f"{theirs.name} has {share:.1%} of the scores, rank for rank")


def _measures(workload: str, repeats: int) -> None:
    source = ratings_file(workload)
    ours = {measure: nearkin(source, measure, "--similarity", measure) for measure in _PEER_OF}
    peers = {name: peer(name, source) for name in _PEER_OF.values()}
    in_turn = {one.name: one for measure, name in _PEER_OF.items() for one in (ours[measure], peers[name])}
    results = race(list(in_turn.values()), repeats, _ENOUGH_SECONDS)
    for measure, name in _PEER_OF.items():
        _print_row(f"`{measure}`", f"`{workload}`", results[measure], name, results[name])
    agreement(ours["cooccurrence"], peers[_PEER_OF["cooccurrence"]])
    _check_scores(ours["cosine"], peers[_PEER_OF["cosine"]])


def _public(repeats: int) -> None:
    for name, source in public_ratings().items() if PUBLIC_DATA.is_dir() else ():
        ours, theirs = nearkin(source), peer("similaripy", source)
        results = race([ours, theirs], 3 * repeats, _ENOUGH_SECONDS)
        _print_row("`cooccurrence`", name, results[ours.name], theirs.name, results[theirs.name])


def _pairs(repeats: int) -> None:
    source = distances.users_file(8000)
    ours, theirs = distances.nearkin(source), distances.peer("DuckDB", source)
    results = race([ours, theirs], repeats, _ENOUGH_SECONDS)
    _print_row("sorted pairs", "8,000 users", results[ours.name], theirs.name, results[theirs.name])
    distances.check(theirs)


_GROUPS = {name: partial(_measures, name) for name in WORKLOADS} | {"public": _public, "pairs": _pairs}


def main(repeats: int, *groups: str) -> None:
    print("\n| job | input | seconds | peak MiB | peer | its seconds | its peak MiB | **ratio** |")
    print("|---|---|--:|--:|---|--:|--:|--:|")
    for group in groups or _GROUPS:
        _GROUPS[group](repeats)


if __name__ == "__main__":
    main(3, *sys.argv[1:])
