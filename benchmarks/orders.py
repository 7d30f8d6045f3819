"""``python -m benchmarks.orders [FILE [TEST]]``: the quality and time of ``auto``, ALS and a tuned iALS on real orders.

A file is CSV with the columns ``user``, ``item`` and ``time``, in seconds or as dates. By default it is TaFeng. With no
test file, the last tenth of the rows by time is held out. Every method may list what a user has bought before.
"""

import argparse
import shutil
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.measure import PUBLIC_DATA, SCRATCH, Contender, Measurement, measure_command, race, require, typical
from benchmarks.recommend import nearkin, peer
from benchmarks.recommend_peers import ALS_WITH_REPEATS, IALS_AGAIN, IALS_TUNED, TOP
from nearkin.results.result import Result
from nearkin.storage import locate

_AUTO = "--similarity", "auto", "--keep-owned", "--repeats", "sum"
_FIRST, _LATER = "Nearkin's `auto`, a first run", "Nearkin's `auto`, a later night"
_PERIOD_DAYS = 7
_ENOUGH_SECONDS = 60


class Row(NamedTuple):
    cost: Measurement
    ndcg: float
    recall: float


def _read(file: Path) -> pd.DataFrame:
    rows = pd.read_csv(file)
    if missing := {"user", "item", "time"} - set(rows.columns):
        raise SystemExit(f"{file} has no column {missing.pop()}. It needs user, item and time.")
    if not pd.api.types.is_numeric_dtype(rows["time"]):
        rows["time"] = pd.to_datetime(rows["time"], utc=True).dt.as_unit("s").astype("int64")
    return rows[[name for name in ("user", "item", "time", "basket") if name in rows.columns]]


def _split(file: Path, test: Path | None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows to learn from, and the distinct pairs that their users chose afterwards."""
    rows = _read(file)
    if test:
        held = _read(test)
    else:
        is_late = rows["time"] >= rows["time"].quantile(0.9, interpolation="higher")
        rows, held = rows[~is_late], rows[is_late]
    return rows, held.loc[held["user"].isin(rows["user"]), ["user", "item"]].drop_duplicates().astype(str)


def quality(lists: pd.DataFrame, wanted: pd.DataFrame) -> tuple[float, float]:
    """nDCG and recall over all users who want something. Each user's rows in ``lists`` are in order of rank."""
    lists = lists[["user", "item"]].astype(str)
    hits = lists.assign(gain=1 / np.log2(lists.groupby("user").cumcount() + 2)).merge(wanted).groupby("user")["gain"]
    counts = wanted.groupby("user").size()
    ideal = pd.Series(np.cumsum(1 / np.log2(np.arange(TOP) + 2))[counts.clip(upper=TOP) - 1], counts.index)
    return (hits.sum() / ideal).sum() / len(counts), (hits.size() / counts).sum() / len(counts)


def _later_night(source: Path, last_day: date, repeats: int) -> tuple[Contender, Measurement]:
    """The run for the last day, in an output that holds the night before it, which is of the same period."""
    day = last_day if last_day.toordinal() % _PERIOD_DAYS else last_day + timedelta(1)
    # A public set's days are too uneven for the guards, which would refuse some.
    before, night = (nearkin(source, _LATER, *_AUTO, "--force", "--day", str(one)) for one in (day - timedelta(1), day))
    saved, runs = SCRATCH / "night-before", []
    for folder in (saved, night.output):
        shutil.rmtree(folder, ignore_errors=True)
    measure_command(before)
    night.output.rename(saved)
    for _ in range(repeats):
        shutil.rmtree(night.output, ignore_errors=True)
        shutil.copytree(saved, night.output, symlinks=True)
        runs.append(measure_command(night))
    stages = Result.open(locate(str(night.output))).manifest.stages
    learned = any("PIECES_MADE" in stages[name].engine_counters for name in ("tune", "learn_ranker"))
    require(not learned, "the later night tuned or learned again")
    return night, typical(runs)


def _lists(contender: Contender) -> pd.DataFrame:
    if contender.output.is_dir():
        return Result.open(locate(str(contender.output))).read("recommendations").to_pandas()
    return pd.read_parquet(contender.output)


def _plot(rows: dict[str, Row], title: str, file: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for name, row in rows.items():
        colour = {"Nearkin": "C0", "implicit": "C1", "irspack": "C2"}[name.partition("'")[0]]
        face = "white" if name in (_LATER, IALS_AGAIN) else colour
        axes.plot(row.cost.seconds, row.ndcg, "o", ms=9, color=colour, mfc=face, label=name.replace("`", ""))
    axes.set(xscale="log", xlabel="seconds, file to file", ylabel=f"nDCG@{TOP}", title=title)
    axes.set_ylim(0, 1.15 * max(row.ndcg for row in rows.values()))
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(file, dpi=130)


def main(repeats: int, file: Path | None = None, test: Path | None = None) -> None:
    title = file.name if file else "TaFeng"
    if file is None:
        file, test = PUBLIC_DATA / "tafeng/train.csv.gz", PUBLIC_DATA / "tafeng/test.csv.gz"
    if not file.is_file():
        raise SystemExit(f"There is no {file}. Name a file of orders: python -m benchmarks.orders FILE")
    orders, wanted = _split(file, test)
    SCRATCH.mkdir(parents=True, exist_ok=True)
    source, bare = SCRATCH / "real-orders.csv", SCRATCH / "real-orders-bare.csv"
    orders.to_csv(source, index=False)
    orders[["user", "item"]].assign(count=1).to_csv(bare, index=False, header=False)

    night, night_cost = _later_night(source, pd.Timestamp(orders["time"].max(), unit="s").date(), repeats)
    contenders = [
        nearkin(source, _FIRST, *_AUTO),
        *(peer(name, bare) for name in (ALS_WITH_REPEATS, IALS_TUNED, IALS_AGAIN)),
    ]
    costs = race(contenders, repeats, _ENOUGH_SECONDS) | {_LATER: night_cost}
    contenders.insert(1, night)
    rows = {one.name: Row(costs[one.name], *quality(_lists(one), wanted)) for one in contenders}

    print(f"\n### {title}: {len(orders):,} rows\n")
    print(f"| | nDCG@{TOP} | recall@{TOP} | seconds | in times ALS | CPU seconds | peak MiB |\n|---|{'--:|' * 6}")
    for name, (cost, ndcg, recall) in rows.items():
        times = f"{cost.seconds:.1f} | {cost.seconds / costs[ALS_WITH_REPEATS].seconds:.1f}× | {cost.cpu_seconds:.1f}"
        print(f"| {name} | {ndcg:.3f} | {recall:.3f} | {times} | {cost.peak_bytes / 2**20:,.0f} |")
    _plot(rows, title, plot := SCRATCH / "orders.png")
    print(f"\nThe plot is {plot}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.orders", description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, metavar="FILE")
    parser.add_argument("test", nargs="?", type=Path, metavar="TEST")
    parser.add_argument("--repeats", type=int, default=3, help="timed runs of each contender (default: 3)")
    main(**vars(parser.parse_args()))
