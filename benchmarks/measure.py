"""Times whole processes and prints how they compare."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from math import inf
from pathlib import Path
from statistics import median

from nearkin.kernels.cache import FOLDER as KERNELS

THREADS = 2
SCRATCH = Path("var/bench").absolute()
PUBLIC_DATA = Path(__file__).parents[2] / "shared/data"
NEARKIN = str(Path(sys.executable).with_name("nearkin"))

# A child's peak memory starts from its parent's at the fork, so a process that holds nothing does the starting.
_STARTER = (
    "import os, sys; _, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[2], sys.argv[2:]), 0); "
    "open(sys.argv[1], 'w').write(f'{usage.ru_maxrss} {usage.ru_utime + usage.ru_stime}'); sys.exit(status != 0)"
)


@dataclass(frozen=True)
class Contender:
    name: str
    command: Sequence[str | Path | int]
    """Its first word is an absolute path."""
    output: Path
    """Removed before each run, so that nothing is reused."""


@dataclass(frozen=True)
class Measurement:
    seconds: float
    peak_bytes: int
    cpu_seconds: float


def measure(contender: Contender, environment: Mapping[str, str] | None = None) -> Measurement:
    if contender.output.is_dir():
        shutil.rmtree(contender.output)
    contender.output.unlink(missing_ok=True)
    return measure_command(contender, environment)


def measure_command(contender: Contender, environment: Mapping[str, str] | None = None) -> Measurement:
    """With its output as it is."""
    # Or the disk would still be writing the last contender's files.
    os.sync()
    with tempfile.NamedTemporaryFile("r") as usage:
        started = time.perf_counter()
        finished = subprocess.run(
            [sys.executable, "-S", "-c", _STARTER, usage.name, *map(str, contender.command)],
            env={**os.environ, **(environment or {})},
            capture_output=True,
            text=True,
        )
        seconds = time.perf_counter() - started
        if finished.returncode:
            sys.exit(f"{contender.name} failed:\n{finished.stderr}")
        peak, cpu_seconds = usage.read().split()
        return Measurement(seconds, int(peak) * (1 if sys.platform == "darwin" else 1024), float(cpu_seconds))


def measure_warm(contender: Contender) -> Measurement:
    """A run during which a kernel was compiled doesn't count."""
    kernels = set(KERNELS.glob("*"))
    measured = measure(contender)
    return measured if set(KERNELS.glob("*")) == kernels else measure(contender)


def typical(runs: Sequence[Measurement]) -> Measurement:
    """The median times and the greatest peak."""
    seconds, peaks, cpu_seconds = zip(*map(astuple, runs), strict=True)
    return Measurement(median(seconds), max(peaks), median(cpu_seconds))


def race(contenders: Sequence[Contender], repeats: int, enough_seconds: float = inf) -> dict[str, Measurement]:
    """In turn. One that has been timed for ``enough_seconds`` runs no more: the machine's wandering has evened out."""
    runs: dict[str, list[Measurement]] = {one.name: [] for one in contenders}
    for contender in [*contenders] * repeats:
        if sum(run.seconds for run in runs[contender.name]) < enough_seconds:
            runs[contender.name].append(measure_warm(contender))
    return {name: typical(theirs) for name, theirs in runs.items()}


def cold_seconds(contender: Contender) -> float:
    """A first run, which compiles its kernels."""
    with tempfile.TemporaryDirectory() as cache:
        return measure(contender, {"NUMBA_CACHE_DIR": cache}).seconds


def print_race(title: str, results: Mapping[str, Measurement]) -> None:
    ours = next(iter(results.values()))
    print(f"\n### {title}\n\n| | seconds | against the first | peak MiB |\n|---|--:|--:|--:|")
    for name, result in results.items():
        ratio = result.seconds / ours.seconds
        print(f"| {name} | {result.seconds:.2f} | {ratio:.2f}× | {result.peak_bytes / 2**20:,.0f} |", flush=True)


def require(agreed: bool, what: str) -> None:
    if not agreed:
        sys.exit(f"The results disagree: {what}")
