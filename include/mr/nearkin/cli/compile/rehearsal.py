"""Runs every kind of job on a little invented data, so that each kernel is compiled for the types that it meets.

A kernel's types follow from its input: how ids and ratings are written, whether there are times, and whether a
catalogue's numbers fit two bytes. So there is an input of each kind.
"""

import shlex
from collections.abc import Iterator
from contextlib import chdir
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from nearkin.app.samples.grocer import write_grocer
from nearkin.app.samples.readers import write_readers
from nearkin.app.serving.recommender import Recommender
from nearkin.app.serving.source import Source
from nearkin.cli import run_command
from nearkin.errors import NearkinError
from nearkin.kernels.compile import compiled, start_compiler
from nearkin.results.result import Result
from nearkin.storage import locate

_DAY = date(2026, 3, 1)
_USERS, _ROWS, _ITEMS = 300, 6000, 200
_WIDE = 1 << 16
"""With more items than this, their numbers take four bytes."""
_MODELS = (
    "",
    "--neighbours 5 --keep-owned --fallback --partitions 2",
    "--scoring average",
    "--weight log",
    "--similarity cosine --neighbours 5",
    "--similarity pearson --scoring average --threshold -1",
    "--similarity loglikelihood --neighbours 5 --weight binary",
    "--similarity rp3beta --weight log --popularity 0.5",
)
_TIMED_MODELS = (
    "--half-life 7 --recency 0.8 --repeats sum",
    "--similarity sequence --weight log",
    "--similarity ease --ease-items 50 --blend 1 --weight log --half-life 7",
    "--similarity ease --ease-items 50",
)
_RANKED = "--similarity rp3beta --ranker trees"
_SHOP = "shop/orders --catalogue shop/catalogue.csv --keep-owned --repeats sum"
_OTHERS = (
    f"recommend {_SHOP} --similarity auto --ranker trees --only stock>0 --at-most brand=2 --shelves department",
    f"recommend {_SHOP} --similarity auto --ranker none --boost price>3:2 --max-repurchases 0.5",
    f"recommend {_SHOP} {_RANKED} --predict next",
    f"recommend events.csv {_RANKED} --events view=1,purchase=3",
    f"recommend narrow-plain.csv {_RANKED}",
    f"recommend wide-rated.csv {_RANKED} --keep-owned --users users.txt",
    "recommend narrow-rated.csv --similarity auto --ranker none",
    "recommend rows.jsonl",
    "recommend small-ids.parquet",
    *(f"recommend crowd.csv {model}" for model in _MODELS[:4]),
    "recommend narrow-rated.csv --ranker trees",
    "recommend narrow-rated.csv --returns rating<1 --repeats sum",
    "evaluate narrow-rated.csv",
    "evaluate narrow-plain.csv --similarity cosine",
    "friends --links club/friendships.csv",
    "friends --links club/friendships.csv --interests club/ratings --profiles club/profiles --ranker trees",
    "groups club/profiles",
    "distances club/profiles",
    "distances club/profiles --nearest 3",
    "distances club/profiles --scale log --max-distance 0.5",
    "distances profiles.csv --nearest 1",
)


def _write_inputs() -> None:
    """Into the current folder."""
    write_grocer(Path("shop"), _DAY, 150)
    write_readers(Path("club"), _DAY, 150)
    random = np.random.default_rng(0)
    for name, lone in (("narrow", 0), ("wide", _WIDE)):
        # Each further item has a user of its own, so that it costs next to nothing.
        users = np.append(random.integers(_USERS, size=_ROWS), _USERS + np.arange(lone))
        items = np.append((_ITEMS * random.random(_ROWS) ** 2).astype(int), _ITEMS + np.arange(lone))
        pairs, times = {"user": users, "item": items}, 1_770_000_000 + random.integers(30 * 86_400, size=len(users))
        csv.write_csv(pa.table(pairs), f"{name}-plain.csv")
        rated = pairs | {"rating": random.integers(1, 11, len(users)) / 2, "time": times}
        csv.write_csv(pa.table(rated), f"{name}-rated.csv")
        texts = {column: np.char.add(column, ids.astype(str)) for column, ids in pairs.items()}
        csv.write_csv(pa.table(texts | {"rating": random.random(len(users)), "time": times}), f"{name}-text.csv")
        if not lone:
            events = random.choice(["view", "view", "purchase"], len(users))
            csv.write_csv(pa.table(pairs | {"event": events, "time": times}), "events.csv")
            parquet.write_table(
                pa.table({key: ids.astype(np.int32) for key, ids in pairs.items()}), "small-ids.parquet"
            )
    # Here the counts of shared users take four bytes.
    crowd = np.arange(3 * _WIDE + 3)
    csv.write_csv(pa.table({"user": crowd // 3, "item": crowd % 3}), "crowd.csv")
    csv.write_csv(pa.table({"id": np.arange(_WIDE + 1), "height": random.random(_WIDE + 1)}), "profiles.csv")
    Path("users.txt").write_text("1\n2\n")
    Path("rows.jsonl").write_text("".join(f'{{"user": {row // 3}, "item": {row % 7}}}\n' for row in range(9000)))


def _commands() -> Iterator[str]:
    for width in ("narrow", "wide"):
        yield from (f"recommend {width}-plain.csv {model}" for model in _MODELS[:5])
        for kind in ("rated", "text"):
            yield from (f"recommend {width}-{kind}.csv {model}" for model in (*_MODELS, *_TIMED_MODELS))
    yield from _OTHERS


def _run(command: str) -> None:
    if run_command(shlex.split(command)):
        raise NearkinError(f"nearkin {command} failed.")


def _ask(output: str) -> None:
    """Asks a result for what ``explain`` and the server give."""
    lists = Result.open(locate(output)).read("recommendations")
    if not len(lists):
        return
    user, items = lists["user"][0].as_py(), lists["item"][:3].to_pylist()
    _run(f"explain {output} --user {user}")
    recommender = Recommender(Source(locate(output), None, (), None))
    recommender.for_user(user)
    recommender.for_cart(items)
    recommender.similar(items)
    recommender.recommend(user=user, events=[{"item": items[0]}], exclude=items[1:])
    recommender.recommend(user=user, among=items)


def rehearse() -> None:
    """Runs it all in a temporary folder."""
    # A run calls this only if its first stage is slow.
    start_compiler()
    with TemporaryDirectory(prefix="nearkin-") as folder, chdir(folder):
        _write_inputs()
        for number, command in enumerate(_commands()):
            output = f"result-{number}"
            _run(command if command.startswith("evaluate") else f"{command} --output {output}")
            if command.startswith("recommend"):
                _ask(output)


if __name__ == "__main__":
    rehearse()
    print(f"{len(compiled)} kernels compiled." if compiled else "all were compiled already.")
