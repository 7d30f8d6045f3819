"""``auto`` and its ranker for the million users of ``wide10m``, which must stay within ``--memory 1G``. Linux only.

The budget is for what the process holds. Pages of memory-mapped work are resident too, but the system can drop them.
"""

import os
import shutil
import sys
import time
from pathlib import Path

from benchmarks.recommend import nearkin
from benchmarks.workloads import ratings_file

_MEMORY_MIB = 1024
_LOOK_SECONDS = 0.02


def _held_mib(process: int) -> float:
    fields = dict(line.split(":", 1) for line in Path(f"/proc/{process}/status").read_text().splitlines())
    return int(fields.get("RssAnon", "0").split()[0]) / 1024


def main(repeats: int) -> None:
    options = "--similarity", "auto", "--ranker", "trees", "--memory", f"{_MEMORY_MIB}M"
    run = nearkin(ratings_file("wide10m"), "auto in 1G", *options)
    shutil.rmtree(run.output, ignore_errors=True)
    command, started, held = [str(word) for word in run.command], time.perf_counter(), 0.0
    process = os.posix_spawn(command[0], command, os.environ)
    while not (ended := os.wait4(process, os.WNOHANG))[0]:
        held = max(held, _held_mib(process))
        time.sleep(_LOOK_SECONDS)
    seconds, (_, status, usage) = time.perf_counter() - started, ended
    if status:
        sys.exit("The run failed.")
    print("\n| seconds | CPU seconds | peak MiB held | with mapped work |\n|--:|--:|--:|--:|")
    print(f"| {seconds:.0f} | {usage.ru_utime + usage.ru_stime:.0f} | {held:,.0f} | {usage.ru_maxrss / 1024:,.0f} |")
    if held > _MEMORY_MIB:
        sys.exit("That is more than --memory.")
