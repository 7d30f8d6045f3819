"""Each command, and ``nearkin.api``, on a small and a large ranked result. ``COMMANDS_USERS`` sets the larger size."""

import os
import shutil
import sys
from pathlib import Path

from benchmarks.measure import NEARKIN, SCRATCH, Contender, measure_command
from benchmarks.workloads import orders_file

_AUTO = "--similarity", "auto", "--keep-owned", "--repeats", "sum"
_API = (
    "import sys, pyarrow.csv; from nearkin import api; "
    "api.recommend(pyarrow.csv.read_csv(sys.argv[1]), similarity='auto', keep_owned=True, repeats='sum')"
)
_ASK = "import sys; from nearkin import api; api.open(sys.argv[1]).recommend(user=7, events=[{'item': 7}])"


def _commands(orders: Path, folder: Path) -> dict[str, list[str | Path]]:
    """In an order in which each finds what it needs."""
    output, leavers = folder / "lists", folder / "leavers.txt"
    leavers.write_text("11\n12\n")
    recommend: list[str | Path] = [NEARKIN, "recommend", orders, "--output", output, *_AUTO]
    return {
        "`recommend`": recommend,
        "the same again": recommend,
        "the same with `--top 5`": [*recommend, "--top", "5"],
        "`api.recommend`": [sys.executable, "-c", _API, orders],
        "`evaluate`": [NEARKIN, "evaluate", orders, *_AUTO],
        "`show --user`": [NEARKIN, "show", output, "--user", "7"],
        "`explain --user`": [NEARKIN, "explain", output, "--user", "7"],
        "`api.open`, and one answer": [sys.executable, "-c", _ASK, output],
        "`export` to CSV": [NEARKIN, "export", output, "--to", folder / "lists.csv"],
        "`export` to SQLite": [NEARKIN, "export", output, "--to", f"sqlite:///{folder}/shop.db"],
        "`rollback`": [NEARKIN, "rollback", output],
        "`erase`": [NEARKIN, "erase", output, "--users", leavers],
    }


def main(repeats: int) -> None:
    """Each runs once, since most change the output. The small size runs twice, so that its kernels are compiled."""
    folder, seconds = SCRATCH / "commands", {}
    for users in (2000, 2000, int(os.environ.get("COMMANDS_USERS", 200_000))):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        commands = _commands(orders_file(users, users // 5), folder).items()
        seconds[users] = {name: measure_command(Contender(name, words, folder)).seconds for name, words in commands}
    small, large = seconds.values()
    print("\n| seconds | " + " | ".join(f"{users:,} users" for users in seconds) + " |\n|---|--:|--:|")
    print(*(f"| {name} | {small[name]:.1f} | {large[name]:.1f} |" for name in small), sep="\n")
