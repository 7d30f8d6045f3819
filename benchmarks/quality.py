"""``python -m benchmarks.quality [FOLDER] [SET...]``: each method's figure on the public data sets.

The folder holds the sets that docs/evaluation.md names. Results are exact, so each method runs once.
"""

import argparse
import gzip
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import pandas as pd

from benchmarks.live_quality import measure_answers, run_nearkin
from benchmarks.measure import PUBLIC_DATA


class DataSet(NamedTuple):
    arguments: str
    """The files, and the options that state the question."""
    metrics: tuple[str, ...] = ("ndcg",)
    has_times: bool = True


def _split(name: str, ending: str = "csv.gz") -> str:
    return f"{name}/train.{ending} --test {name}/test.{ending}"


MEASURES = ("cooccurrence", "loglikelihood", "cosine", "rp3beta", "sequence")
SETS = {
    "Beauty": DataSet(f"{_split('amazon-beauty')} --catalogue amazon-beauty/catalogue.csv.gz"),
    "Toys": DataSet(f"{_split('amazon-toys')} --catalogue amazon-toys/catalogue.csv.gz"),
    "Gowalla": DataSet(f"{_split('gowalla')} --top 20", ("recall",), has_times=False),
    "Epinions": DataSet(_split("epinions", "tsv.gz"), has_times=False),
    "MovieTweetings": DataSet("movietweetings/ratings.dat.gz --catalogue movietweetings/movies.dat.gz"),
    "Retail": DataSet(
        "retail/orders.csv.gz --where Quantity>0 --cut 2011-11-12 --keep-owned --repeats sum "
        "--catalogue retail/catalogue.csv.gz"
    ),
    "Diginetica": DataSet("diginetica/train.csv.gz --keep-owned --top 20", ("hit_rate", "mrr")),
    "Taobao": DataSet(_split("taobao"), has_times=False),
    "MovieLens": DataSet(f"{_split('.', 'csv')} --predict next"),
    "TaFeng": DataSet(f"{_split('tafeng')} --keep-owned --repeats sum", ("recall",)),
}


def main(
    repeats: int,
    folder: Path = PUBLIC_DATA,
    names: Sequence[str] = (),
    movielens: Path | None = None,
    only_auto: bool = False,
) -> None:
    if not folder.is_dir():
        sys.exit(f"There is no {folder}. Name the data's folder: python -m benchmarks.quality FOLDER")
    if unknown := [name for name in names if name not in SETS]:
        sys.exit(f"There is no set {unknown[0]}. The sets are {', '.join(SETS)}.")
    if "MovieLens" in names and movielens is None:
        sys.exit("MovieLens needs its file: give --movielens ml-100k.inter")
    columns: dict[str, dict[str, str]] = {}
    with TemporaryDirectory(prefix="nearkin-") as films:
        if movielens:
            split_movielens(movielens, Path(films))
        for name in names or [name for name in SETS if movielens or name != "MovieLens"]:
            columns |= figures(Path(films) if name == "MovieLens" else folder, name, only_auto)
    print(f"\n| | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for row in dict.fromkeys(row for column in columns.values() for row in column):
        print(f"| {row} | {' | '.join(column.get(row, '') for column in columns.values())} |")


def split_movielens(file: Path, folder: Path) -> None:
    """Holds out each user's last film. Many share their second with others, and a shuffle decides among those."""
    rows = pd.read_csv(file, sep="\t", header=0, names=["user", "item", "rating", "time"])
    rows = rows.sample(frac=1, random_state=0).sort_values("time", kind="stable")
    is_last = ~rows.duplicated("user", keep="last")
    rows[~is_last].to_csv(folder / "train.csv", index=False)
    rows[is_last].to_csv(folder / "test.csv", index=False)


def measure(folder: Path, name: str, options: str) -> dict[str, Any]:
    """The report of one model on one set."""
    arguments = f"{SETS[name].arguments} {options}"
    if name != "Diginetica":
        return dict(json.loads(run_nearkin(f"evaluate {arguments} --format json", folder)))
    with gzip.open(folder / "diginetica/test.jsonl.gz") as lines:
        cases = [
            ({"events": [{"item": item} for item in one["prefix"]]}, one["next"]) for one in map(json.loads, lines)
        ]
    return measure_answers(arguments, folder, cases)


def figures(folder: Path, name: str, only_auto: bool) -> dict[str, dict[str, str]]:
    """A column of the table for each of the set's metrics."""
    auto, metrics = measure(folder, name, "--similarity auto"), SETS[name].metrics
    found = dict(auto["methods"])
    best = found.pop("model")
    print(f"{name}: auto chose {auto['model']}, for", *(f"{one} {best[one]:.4f}" for one in metrics), flush=True)
    if not only_auto:
        measures = [one for one in MEASURES if SETS[name].has_times or one != "sequence"]
        runs = {f"`{one}`": f"--similarity {one} --weight binary" for one in measures}
        runs["`auto --ranker none`"] = "--similarity auto --ranker none"
        found |= {row: measure(folder, name, options)["methods"]["model"] for row, options in runs.items()}
    return {
        name if len(metrics) == 1 else f"{name}, {metric}": {row: f"{one[metric]:.3f}" for row, one in found.items()}
        | {"`auto`": f"**{best[metric]:.3f}**"}
        for metric in metrics
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.quality", description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=PUBLIC_DATA, metavar="FOLDER")
    parser.add_argument("names", nargs="*", metavar="SET", help=f"of {', '.join(SETS)} (default: all)")
    parser.add_argument("--movielens", type=Path, metavar="FILE", help="ml-100k.inter, which that set needs")
    parser.add_argument("--only-auto", action="store_true", help="leave out the named measures")
    main(1, **vars(parser.parse_intermixed_args()))
