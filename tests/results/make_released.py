"""Writes small results of an earlier release again, with their input and what that release printed.

    git worktree add ../release 0b5005a
    python -m tests.results.make_released 2 ../release

Format 1, in ``released/``, is that of commit 6c9a589. Format 2, in ``released/format-2/``, is that of 0b5005a.
The files stay as the release wrote them, except that ``_work`` is left out and the folder's own path becomes ``ROOT``.
A later format gets a further folder: these must go on opening.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tests.items.reference import write_rows

FOLDER = Path(__file__).parent / "released"
FOLDERS = {1: FOLDER, 2: FOLDER / "format-2"}
ROOT = "@ROOT@"
DAYS = ["2026-03-01", "2026-03-02", "2026-03-03"]
USER = "ann-03"
ERASED_USER = "ann-39"
"""The second release erased this user from ``ranked-friends``."""


class Run(NamedTuple):
    command: str
    days: list[str | None]
    readings: list[str]
    """The commands whose output is kept."""


_OF_FORMAT_1 = {
    "items": Run(
        "recommend in/ratings --window-days 1 --top 3",
        DAYS[:2],
        ["show", f"show --day {DAYS[0]}", "show --item 3", f"explain --user {USER}", "show --counters"],
    ),
    "auto": Run(
        "recommend in/ratings --similarity auto --fallback --top 4",
        [None],
        ["show", "show --user stranger", "show --table popular_items", f"explain --user {USER}"],
    ),
    "distances": Run("distances in/profiles", DAYS[1:2], ["show", f"show --user {USER}", "show --table vectors"]),
    "groups": Run("groups in/profiles --groups 2", DAYS[1:2], ["show", f"show --user {USER}"]),
    "friends": Run(
        "friends --profiles in/profiles --links in/links --top 3 --groups 2",
        DAYS[1:2],
        ["show", f"show --user {USER}", "show --table groups"],
    ),
}
_OF_FORMAT_2 = {
    **{name: _OF_FORMAT_1[name] for name in ("items", "auto", "distances", "groups")},
    "ranked": Run(
        "recommend in/orders --catalogue in/catalogue.csv --similarity cosine --ranker trees --only stock>0 "
        "--keep-owned --repeats sum --fallback --top 3",
        DAYS[1:2],
        [
            "show",
            f"show --user {USER} --format titles",
            "show --item 3",
            "show --table bought_together",
            f"explain --user {USER}",
            f"explain --user {USER} --format json",
        ],
    ),
    "ranked-friends": Run(
        "friends --links in/network --interests in/ratings --ranker trees --top 3",
        DAYS[1:2],
        ["show", f"show --user {USER}"],
    ),
}
RUNS = {1: _OF_FORMAT_1, 2: _OF_FORMAT_2}


def run_arguments(version, name, day):
    return [*RUNS[version][name].command.split(), "--output", name, *(["--day", day] if day else [])]


def files_with_paths(folder):
    return [*folder.rglob("*.json"), *folder.glob("*/_exports/*")]


def write_input(folder):
    random = np.random.default_rng(0)
    users = [f"ann-{number:02}" for number in range(40)]
    for day in DAYS:
        ratings = [(user, item, random.integers(1, 6)) for user in users for item in random.choice(30, 3, False)]
        profiles = [(user, *(random.normal(9 * (n % 2), 1, 2) + 5).round(2)) for n, user in enumerate(users[:14])]
        links = [random.choice(users[:14], 2, False) for _ in range(10)]
        for name, rows, header in (
            ("ratings", ratings, ("user", "item", "rating")),
            ("profiles", profiles, ("id", "posts", "likes")),
            ("links", links, ("user", "friend")),
        ):
            write_rows(folder / name / f"dt={day}/part-0.csv", rows, header).with_name("_SUCCESS").touch()


def write_rankers_input(folder):
    """Users keep to one of three kinds of item, and to friends of that kind. Items sell in pairs."""
    random = np.random.default_rng(1)
    catalogue = [(item, f"Item {item}", f"kind-{item // 10}", int(item != 7)) for item in range(30)]
    write_rows(folder / "catalogue.csv", catalogue, ("sku", "title", "kind", "stock"))
    for day in DAYS:
        orders = [
            (f"{day[-1]}-{user}-{hour}", f"ann-{user:02}", first + step, f"{day} {hour}:{user:02}")
            for user in range(40)
            for hour in (10, 15)
            for first in [user % 3 * 10 + 2 * random.integers(5)]
            for step in (0, 1)
        ]
        links = [
            (
                f"ann-{user:02}",
                f"ann-{(user + 3 * random.integers(1, 13)) % 39:02}",
                f"{day} 12:{random.integers(60):02}",
            )
            for user in range(40)
            for _ in range(2)
        ]
        for name, rows, header in (
            ("orders", orders, ("order_id", "user", "sku", "time")),
            ("network", links, ("user", "friend", "time")),
        ):
            write_rows(folder / name / f"dt={day}/part-0.csv", rows, header).with_name("_SUCCESS").touch()


def main(version, checkout):
    folder = FOLDERS[version]

    def released(*arguments):
        command = [sys.executable, "-m", "nearkin", *arguments]
        environment = os.environ | {"PYTHONPATH": str(checkout.resolve() / "include/mr")}
        return subprocess.run(
            command, cwd=folder, env=environment, check=True, text=True, stdout=subprocess.PIPE
        ).stdout

    for old in {*folder.glob("*")} - {*FOLDERS.values()}:
        shutil.rmtree(old) if old.is_dir() else old.unlink()
    write_input(folder / "in")
    if version > 1:
        write_rankers_input(folder / "in")
    printed = {}
    for name, run in RUNS[version].items():
        if version > 1 and name == "distances":
            # It is replaced, and so kept for a rollback.
            released(*run_arguments(version, name, run.days[0]), "--nearest", "1")
        for day in run.days:
            released(*run_arguments(version, name, day))
        if name == "ranked-friends":
            released("erase", name, "--users", write_rows(folder / "in/erased.txt", [[ERASED_USER]]))
        printed[name] = {reading: released(*reading.split(), name) for reading in run.readings}
        released("export", name, "--to", f"{name}.csv")
        shutil.rmtree(folder / name / "_work")
    for file in files_with_paths(folder):
        file.write_text(file.read_text().replace(str(folder.resolve()), ROOT))
    (folder / "printed.json").write_text(json.dumps(printed, indent=1) + "\n")


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]))
