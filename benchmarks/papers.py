"""``python -m benchmarks papers``: ``auto`` on the Amazon sets, by the protocol of the papers on sequences.

There, a user's last training item is input but teaches nothing. So the model is learned from the rows before it, and
each request brings that item along.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.live_quality import measure_answers
from benchmarks.measure import PUBLIC_DATA


def measure(name: str, options: str) -> dict[str, float]:
    train, test = (pd.read_csv(PUBLIC_DATA / f"amazon-{name}/{part}.csv.gz") for part in ("train", "test"))
    train = train.sort_values("time", kind="stable")
    is_last, wanted = ~train.duplicated("user", keep="last"), dict(zip(test["user"], test["item"], strict=True))
    cases = [
        ({"user": user, "events": [{"item": item, "time": time}]}, wanted[user])
        for user, item, time in train.loc[is_last, ["user", "item", "time"]].itertuples(index=False)
    ]
    with TemporaryDirectory(prefix="nearkin-") as folder:
        train[~is_last].to_csv(Path(folder) / "train.csv", index=False)
        return dict(measure_answers(f"train.csv {options}", Path(folder), cases)["methods"]["model"])


def main(repeats: int) -> None:
    print("\n| | nDCG@10 | recall@10 |\n|---|--:|--:|")
    for name in ("beauty", "toys"):
        found = measure(name, "--similarity auto")
        print(f"| Amazon {name.title()}, ids alone | {found['ndcg']:.4f} | {found['hit_rate']:.4f} |", flush=True)
