"""The same races on public data, which docs/benchmarks.md credits. Each set is first written as plain CSV."""

import gzip
from pathlib import Path
from xml.etree import ElementTree

from benchmarks import distances, recommend
from benchmarks.measure import PUBLIC_DATA, SCRATCH, print_race, race

_FEATURES = ("Id", "Reputation", "UpVotes", "DownVotes", "Views")


def _written(name: str, rows: list[list[str]]) -> Path:
    SCRATCH.mkdir(parents=True, exist_ok=True)
    file = SCRATCH / f"{name}.csv"
    file.write_text("".join(",".join(row) + "\n" for row in rows))
    return file


def public_ratings() -> dict[str, Path]:
    with gzip.open(PUBLIC_DATA / "epinions/train.tsv.gz", "rt") as lines:
        epinions = [[*line.split(), "1"] for line in lines]
    with gzip.open(PUBLIC_DATA / "movietweetings/ratings.dat.gz", "rt") as lines:
        films = [[user, f"tt{item}", rating] for user, item, rating, _ in (line.split("::") for line in lines)]
    return {name: _written(name, rows) for name, rows in (("Epinions", epinions), ("MovieTweetings", films))}


def main(repeats: int) -> None:
    if not PUBLIC_DATA.is_dir():
        print(f"Skipped real data: there is no {PUBLIC_DATA}.")
        return
    for name, source in public_ratings().items():
        contenders = [recommend.nearkin(source), *(recommend.peer(peer, source) for peer in recommend.PEERS)]
        print_race(name, race(contenders, repeats))
    users = ElementTree.parse(PUBLIC_DATA / "stackexchange/Users.xml").getroot()
    rows = [[user.attrib[name] for name in _FEATURES] for user in users]
    source = _written("StackExchange", [["id", *"abcd"], *rows])
    ours, duckdb = distances.nearkin(source), distances.peer("DuckDB", source)
    print_race("Stack Exchange, all pairs", race([ours, duckdb], repeats))
    distances.check(duckdb)
