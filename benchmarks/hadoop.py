"""Item recommendations on the development cluster, beside Mahout's RecommenderJob. Run it with `make bench-hadoop`.

Both read the same file from HDFS, and run two containers at a time.
"""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from benchmarks.measure import NEARKIN, SCRATCH, THREADS, Contender, measure, require
from benchmarks.workloads import ratings_file
from nearkin.engines.hadoop.client import JobState
from nearkin.results.result import Result
from nearkin.storage import Location, locate

_COLUMNS = ("CPU_TIME_SPENT_MS", "REDUCE_SHUFFLE_BYTES", "HDFS_NUMBER_OF_BYTES_WRITTEN")
_FETCH_JARS = Path(__file__).parents[1] / "hadoop" / "fetch-jars"
# The cluster's own versions of the others come first on the classpath anyway.
_MAHOUT_JARS = ("mahout-*", "commons-cli-*-mahout*", "fastutil-*", "lucene-core-*")
# Mahout computes in Java, so it gets the container's memory and the optimising compiler, which the cluster turns off.
_MAHOUT_JAVA = "-Xmx1600m -XX:TieredStopAtLevel=4"


@dataclass(frozen=True)
class Cost:
    seconds: float
    counters: dict[str, int]

    def row(self, name: str) -> str:
        jobs, in_master = (self.counters.get(counter, 0) for counter in ("JOBS", "NUM_UBER_SUBMAPS"))
        cpu, shuffled, written = (self.counters.get(counter, 0) for counter in _COLUMNS)
        cells = f"{jobs} | {in_master} | {self.seconds:.1f} | {cpu / 1000:.1f} | {shuffled / 2**20:,.1f}"
        return f"| {name} | {cells} | {written / 2**20:,.1f} |"


def main(repeats: int) -> None:
    """Nearkin's run is the median one of ``repeats``. Mahout takes many minutes, and runs once."""
    file = ratings_file("dense10m")
    with on_hdfs(file) as ratings:
        folder = ratings.parent
        runs = [run_warm(ratings, folder / f"nearkin-{repeat}") for repeat in range(repeats)]
        ours, stages = sorted(runs, key=lambda run: run[0].seconds)[repeats // 2]
        check(file, folder / "nearkin-0")
        print_stages("dense10m on YARN", ours, stages)
        theirs = _mahout(ratings, folder / "mahout", file.stat().st_size)
    _print_table("Beside Mahout", {"Nearkin": ours, "Mahout 0.13.0": theirs})
    print(f"\nNearkin is {theirs.seconds / ours.seconds:.1f}× as fast as Mahout.")


@contextmanager
def on_hdfs(file: Path) -> Iterator[Location]:
    """A copy, in a folder of its own that is removed afterwards."""
    folder = locate(f"hdfs:///bench/{uuid4().hex}")
    try:
        with file.open("rb") as source, (folder / file.name).writing() as copy:
            shutil.copyfileobj(source, copy, 16 << 20)
        yield folder / file.name
    finally:
        folder.remove()


def print_stages(title: str, whole: Cost, stages: dict[str, Cost]) -> None:
    rows = {f"`{name}`": cost for name, cost in stages.items() if cost.counters["HDFS_NUMBER_OF_BYTES_WRITTEN"]}
    _print_table(title, rows | {"**all**": whole})


def _print_table(title: str, costs: dict[str, Cost]) -> None:
    print(f"\n### {title}\n")
    print("| | jobs on YARN | inside their master | seconds | task CPU seconds | shuffle MiB | HDFS MiB written |")
    print("|---|--:|--:|--:|--:|--:|--:|", *(cost.row(name) for name, cost in costs.items()), sep="\n", flush=True)


def run_warm(ratings: Location, output: Location) -> tuple[Cost, dict[str, Cost]]:
    """The whole and each stage. A run in which the node had to compile a kernel doesn't count."""
    whole, stages = run_once(ratings, output)
    if compiled := whole.counters["KERNELS_COMPILED"]:
        print(f"A first run compiled {compiled} kernels, and took {whole.seconds:.0f} s.", flush=True)
        output.remove()
        return run_once(ratings, output)
    return whole, stages


def run_once(ratings: Location, output: Location) -> tuple[Cost, dict[str, Cost]]:
    command = [NEARKIN, "recommend", str(ratings), "--output", str(output), "--engine", "hadoop", "--threads", THREADS]
    seconds = measure(Contender("Nearkin", command, SCRATCH / "unused")).seconds
    result, stages = Result.open(output), {}
    for name, stage in result.manifest.stages.items():
        work = result.inspection([name]).works[name]
        written = sum(work.manifest.parts.values()) + sum(_size(work.piece(key)) for key in work.manifest.pieces)
        # Java sees nothing of what the tasks' Python writes, and only samples its CPU time.
        own = {
            "HDFS_NUMBER_OF_BYTES_WRITTEN": written,
            "CPU_TIME_SPENT_MS": stage.engine_counters.get("PYTHON_CPU_MS", 0),
        }
        stages[name] = Cost(stage.seconds, stage.engine_counters | own)
    return Cost(seconds, _total([cost.counters for cost in stages.values()])), stages


def _size(folder: Location) -> int:
    return sum(_size(folder / entry.name) if entry.is_folder else entry.size for entry in folder.entries())


def _total(counters: list[dict[str, int]]) -> dict[str, int]:
    return {name: sum(one.get(name, 0) for one in counters) for name in set().union(*counters)}


def check(file: Path, output: Location) -> None:
    local = SCRATCH / "hadoop-reference"
    measure(Contender("The local engine", [NEARKIN, "recommend", file, "--output", local], local))
    tables = [Result.open(folder).read("recommendations") for folder in (output, locate(str(local)))]
    require(tables[0].equals(tables[1]), "the two engines' recommendations")


def _mahout(ratings: Location, folder: Location, input_bytes: int) -> Cost:
    """With its defaults, which sample the input, and so do less than Nearkin does."""
    fetched = Path(subprocess.check_output([_FETCH_JARS, "mahout"], text=True).strip())
    jars = [str(jar) for pattern in _MAHOUT_JARS for jar in fetched.glob(pattern)]
    properties = {
        "mapreduce.job.reduces": THREADS,
        "mapreduce.input.fileinputformat.split.maxsize": input_bytes // THREADS + 1,
        "mapreduce.client.progressmonitor.pollinterval": 200,
    }
    for phase in ("map", "reduce"):
        properties[f"mapreduce.{phase}.memory.mb"] = 2048
        properties[f"mapreduce.job.running.{phase}.limit"] = THREADS
    command = [
        *("hadoop", "org.apache.mahout.cf.taste.hadoop.item.RecommenderJob", "-libjars", ",".join(jars)),
        *(f"-D{name}={value}" for name, value in properties.items()),
        *(f"-Dmapreduce.{phase}.java.opts={_MAHOUT_JAVA}" for phase in ("map", "reduce")),
        *("--input", str(ratings), "--output", str(folder / "output"), "--tempDir", str(folder / "work")),
        *("--similarityClassname", "SIMILARITY_COOCCURRENCE", "--numRecommendations", "10"),
    ]
    started = time.perf_counter()
    environment = os.environ | {"HADOOP_CLASSPATH": ":".join(jars)}
    log = subprocess.run(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout
    seconds = time.perf_counter() - started
    (SCRATCH / "mahout.log").write_text(log)
    # RecommenderJob exits with 0 whatever happened.
    if not (folder / "output" / "_SUCCESS").exists() or not _size(folder / "output"):
        sys.exit(f"Mahout failed. Its log is {SCRATCH / 'mahout.log'}")
    jobs = []
    for part in log.split("Running job: ")[1:]:
        state = JobState()
        for line in part.splitlines():
            state.read(line)
        jobs.append(state.counters | {"JOBS": 1})
    return Cost(seconds, _total(jobs))
