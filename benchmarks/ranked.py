"""``python -m benchmarks.ranked [CHECKOUT]``: ranked lists for a million generated users, beside another checkout's.

The other runs with this Python and its libraries. Each runs once, after a small run that compiles its kernels.
"""

import argparse
import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

from benchmarks.measure import Contender, measure, require
from benchmarks.recommend import nearkin
from benchmarks.workloads import orders_file

_OPTIONS = "--similarity", "auto", "--ranker", "trees", "--keep-owned", "--repeats", "sum"
_SMALL_USERS = 500


def _contender(source: Path, checkout: Path | None) -> Contender:
    ours = nearkin(source, f"ranked by {checkout.name if checkout else 'this checkout'}", *_OPTIONS)
    if checkout is None:
        return ours
    python = [str(shutil.which("env")), f"PYTHONPATH={checkout.absolute()}/include/mr", sys.executable]
    return replace(ours, command=[*python, "-m", "nearkin", *ours.command[1:]])


def main(repeats: int, checkout: Path | None = None, users: int = 1_000_000, items: int = 300_000) -> None:
    if checkout and not (checkout / "include/mr/nearkin").is_dir():
        sys.exit(f"{checkout} is no checkout of Nearkin. Make one with: git worktree add FOLDER COMMIT")
    print(f"\n| {users:,} users | seconds | against the first | CPU seconds | peak MiB | slowest stages |")
    print("|---|--:|--:|--:|--:|---|")
    first = None
    for one in dict.fromkeys([None, checkout]):
        measure(_contender(orders_file(_SMALL_USERS, _SMALL_USERS), one))
        contender = _contender(orders_file(users, items), one)
        cost = measure(contender)
        first = first or cost
        require((contender.output / "reasons").exists(), f"the lists weren't {contender.name}")
        stages = json.loads((contender.output / "_manifest.json").read_text())["stages"]
        slowest = sorted(stages, key=lambda name: -stages[name]["seconds"])[:3]
        times = f"{cost.seconds:.0f} | {cost.seconds / first.seconds:.1f}× | {cost.cpu_seconds:.0f}"
        named = ", ".join(f"`{name}` {stages[name]['seconds']:.0f}" for name in slowest)
        print(f"| {contender.name} | {times} | {cost.peak_bytes / 2**20:,.0f} | {named} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ranked", description=__doc__)
    parser.add_argument("checkout", nargs="?", type=Path, metavar="CHECKOUT")
    parser.add_argument("--users", type=int, default=1_000_000)
    parser.add_argument("--items", type=int, default=300_000)
    main(1, **vars(parser.parse_args()))
