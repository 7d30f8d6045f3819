"""A hundred million ratings on the development cluster, and how far the one task that packs all users' lists goes."""

import time

from benchmarks.hadoop import check, on_hdfs, print_stages, run_once, run_warm
from benchmarks.measure import THREADS
from benchmarks.workloads import ratings_file
from nearkin.contract.progress import Progress
from nearkin.contract.settings import JobSettings
from nearkin.contract.work import Destination
from nearkin.engines import budget_for, open_engine
from nearkin.engines.hadoop.budget import container_megabytes
from nearkin.engines.hadoop.settings import HadoopSettings
from nearkin.items.model.vectors import vector_files
from nearkin.items.similarity.packed_users import PACKED, PackUsers
from nearkin.results.result import Result
from nearkin.storage import Location

_SCALE = 10


def main(repeats: int) -> None:
    """A run takes minutes, so there is one whatever ``repeats`` says."""
    # The same kernels, compiled on little data.
    with on_hdfs(ratings_file("dense10m", 0.1)) as ratings:
        run_once(ratings, ratings.parent / "output")
    file = ratings_file("dense10m", _SCALE)
    with on_hdfs(file) as ratings:
        output = ratings.parent / "output"
        whole, stages = run_warm(ratings, output)
        check(file, output)
        print_stages(f"dense10m with {_SCALE} times the users, on YARN", whole, stages)
        print("\n### Packing\n\n| million ratings | seconds | packed MiB | MiB that a counting container asks for |")
        print("|--:|--:|--:|--:|")
        for copies in (1, 10):
            print(_packing(output, copies), flush=True)


def _packing(output: Location, copies: int) -> str:
    """The real job, on so many copies of that run's users."""
    works = Result.open(output).inspection(["item_index", "user_vectors"]).works
    vectors, cluster = works["user_vectors"], HadoopSettings()
    settings = JobSettings.parse({"output": str(output), "engine": "hadoop", "threads": THREADS})
    budget, ratings = budget_for(settings, cluster), copies * vectors.counters["RATINGS"]
    job = PackUsers(
        vectors=copies * vector_files(vectors),
        user_count=copies * vectors.counters["USERS"],
        item_count=works["item_index"].facts["items"],
        keep=100,
        partitions=THREADS,
        most_ratings_per_partition=ratings,
    )
    destination, started = Destination(output.parent / f"packed-{copies}", "packed"), time.perf_counter()
    (report,) = open_engine(settings, budget, cluster, "a benchmark").run(job, destination, Progress()).reports
    seconds = time.perf_counter() - started
    packed = sum(size for name, size in report.parts.items() if name.startswith(PACKED))
    return f"| {ratings / 1e6:,.0f} | {seconds:.0f} | {packed >> 20:,} | {container_megabytes(budget, packed):,} |"
