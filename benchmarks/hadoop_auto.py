"""``auto`` with its ranker on the development cluster, and which jobs more nodes wouldn't shorten.

``HADOOP_USERS`` sets the number of users, who have 11 rows each.
"""

import os
import time
from typing import Any, NamedTuple
from unittest.mock import patch

from benchmarks.hadoop import on_hdfs
from benchmarks.measure import THREADS, require
from benchmarks.workloads import orders_file
from nearkin.cli import run_command
from nearkin.contract.engine import JobResult
from nearkin.contract.job import Job
from nearkin.engines.hadoop.engine import HadoopEngine
from nearkin.results.result import Result

_OPTIONS = "--similarity", "auto", "--keep-owned", "--repeats", "sum", "--engine", "hadoop", "--threads", str(THREADS)


class Ran(NamedTuple):
    name: str
    tasks: int
    seconds: float
    cpu_seconds: float


def main(repeats: int) -> None:
    """A run takes minutes, so there is one whatever ``repeats`` says."""
    users, jobs, run = int(os.environ.get("HADOOP_USERS", 1_000_000)), list[Ran](), HadoopEngine.run

    def timed(engine: HadoopEngine, job: Job[Any], *others: Any) -> JobResult:
        started, result = time.perf_counter(), run(engine, job, *others)
        cpu_seconds = result.engine_counters.get("PYTHON_CPU_MS", 0) / 1000
        jobs.append(Ran(job.name, len(result.reports), time.perf_counter() - started, cpu_seconds))
        return result

    with on_hdfs(orders_file(users)) as orders, patch.object(HadoopEngine, "run", timed):
        started, output = time.perf_counter(), orders.parent / "output"
        require(not run_command(["recommend", str(orders), "--output", str(output), *_OPTIONS]), "the run failed")
        seconds, manifest = time.perf_counter() - started, Result.open(output).manifest
    require("reasons" in manifest.tables, "the lists weren't ranked")
    compiled = sum(stage.engine_counters.get("KERNELS_COMPILED", 0) for stage in manifest.stages.values())
    print(f"\n### {users:,} users on YARN: {seconds:.0f} s, {len(jobs)} jobs, {compiled} kernels compiled\n")
    print("| job | runs | most tasks | seconds | task CPU seconds |\n|---|--:|--:|--:|--:|")
    by_name = {job.name: [one for one in jobs if one.name == job.name] for job in jobs}
    for name, runs in sorted(by_name.items(), key=lambda pair: -sum(one.seconds for one in pair[1])):
        _, tasks, waited, computed = zip(*runs, strict=True)
        print(f"| `{name}` | {len(runs)} | {max(tasks)} | {sum(waited):.0f} | {sum(computed):.0f} |")
