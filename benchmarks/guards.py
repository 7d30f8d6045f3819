"""How many good nights the guards refuse or flag, and how many planted bad nights they catch.

Each pipeline is replayed a night at a time in this process, with default guards. On some nights each fault is first
planted in the input and tried. What that publishes is rolled back, and the input is then put back.
"""

import shutil
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.measure import PUBLIC_DATA, SCRATCH
from benchmarks.networks import growing
from nearkin.app.pipelines import PIPELINES
from nearkin.app.running import run_pipeline
from nearkin.errors import InputError
from nearkin.runs.guards import GuardError
from nearkin.runs.rollback import roll_back

Rows = pd.DataFrame
Change = Callable[[Rows], Rows]
_GENERATED_DAYS = [date(2024, 1, 1) + timedelta(number) for number in range(60)]


@dataclass(frozen=True)
class Fault:
    source: str
    change: Change
    on_all_days: bool = False


@dataclass(frozen=True)
class Replay:
    kind: str
    settings: dict[str, Any]
    inputs: Mapping[str, Mapping[date, Rows]]
    """By path setting: the rows of each day's folder."""
    faults: Mapping[str, Fault]
    plant_every: int


def _renamed(*columns: str) -> Change:
    return lambda rows: rows.assign(**{name: "new-" + rows[name].astype(str) for name in columns})


def _swapped(rows: Rows) -> Rows:
    return rows.assign(user=rows["item"], item=rows["user"])


def _strangers(rows: Rows) -> Rows:
    return rows.assign(user=[f"visit-{number}" for number in rows.index])


def _with_bot(rows: Rows) -> Rows:
    return pd.concat([rows, rows.sample(50_000, replace=True, random_state=0).assign(user="bot")])


def _first(share: float) -> Change:
    return lambda rows: rows[: int(share * len(rows))]


def retail(window_days: int | None) -> Replay:
    """Customers' purchases, without guests and returns. A closed day is a file with only its header."""
    orders = pd.read_csv(PUBLIC_DATA / "retail/orders.csv.gz", dtype={"StockCode": str}, parse_dates=["InvoiceDate"])
    orders = orders.query("Quantity > 0").dropna(subset="CustomerID")
    rows = pd.DataFrame({"user": orders.CustomerID.astype(int), "item": orders.StockCode, "time": orders.InvoiceDate})
    dates = rows["time"].dt.date
    by_day = dict(iter(rows.groupby(dates)))
    days = {day: by_day.get(day, rows[:0]) for day in pd.date_range(dates.min(), dates.max()).date}
    catalogue = pd.read_csv(PUBLIC_DATA / "retail/catalogue.csv.gz", dtype=str).assign(stock=1)
    of_ids = {
        "new item ids": _renamed("item"),
        "new user ids": _renamed("user"),
        "swapped columns": _swapped,
        "a new user id on every row": _strangers,
    }
    faults = {
        "a catalogue of 3 rows": Fault("catalogue", lambda rows: rows[:3]),
        "3 items in stock": Fault("catalogue", lambda rows: rows.assign(stock=(rows.index < 3).astype(int))),
        **{f"{name}, on every day": Fault("input", change, on_all_days=True) for name, change in of_ids.items()},
        **{f"{name}, on the newest day": Fault("input", change) for name, change in of_ids.items()},
        "a third of every day's rows": Fault("input", _first(1 / 3), on_all_days=True),
        "a day of 5 rows": Fault("input", lambda rows: rows[:5]),
        "a day's rows three times": Fault("input", lambda rows: pd.concat([rows] * 3)),
        "a bot's 50,000 rows": Fault("input", _with_bot),
    }
    settings = {"window_days": window_days, "only": ["stock>0"], "fallback": True}
    inputs = {"input": days, "catalogue": dict.fromkeys(days, catalogue)}
    return Replay("item_recommendations", settings, inputs, faults, plant_every=45)


def _profiles(joined: Mapping[date, np.ndarray]) -> dict[date, Rows]:
    """Each day a tenth of the users' features move, and one user in fifty is missing."""
    random, days = np.random.default_rng(0), {}
    features = random.normal(size=(1 + max(users.max() for users in joined.values()), 3))
    for day, users in joined.items():
        features += random.normal(0, 0.1, features.shape) * (random.random((len(features), 1)) < 0.1)
        present = users[random.random(len(users)) > 0.02]
        days[day] = pd.DataFrame(features[present], columns=list("abc")).assign(id=present)[["id", *"abc"]]
    return days


def friends() -> Replay:
    """A growing network, whose weekends have half the links of other days."""
    links = pd.DataFrame(growing(2000, 20_000))[["user", "friend"]]
    sizes = np.array([1 if day.weekday() > 4 else 2 for day in _GENERATED_DAYS])
    ends = np.cumsum(sizes) * len(links) // sizes.sum()
    days = {day: links[start:end] for day, start, end in zip(_GENERATED_DAYS, [0, *ends], ends, strict=False)}
    profiles = _profiles({day: np.unique(links[:end]) for day, end in zip(_GENERATED_DAYS, ends, strict=True)})
    faults = {
        "a third of the profiles": Fault("profiles", _first(1 / 3)),
        "new ids in the profiles": Fault("profiles", _renamed("id")),
        "new ids in the links, on every day": Fault("links", _renamed("user", "friend"), on_all_days=True),
        "new ids in the links, on the newest day": Fault("links", _renamed("user", "friend")),
        "a third of every day's links": Fault("links", _first(1 / 3), on_all_days=True),
        "a day of 5 links": Fault("links", lambda rows: rows[:5]),
        "a day's links three times": Fault("links", lambda rows: pd.concat([rows] * 3)),
    }
    settings = {"groups": "none", "ranker": "none"}
    return Replay("friend_recommendations", settings, {"links": days, "profiles": profiles}, faults, plant_every=11)


def distances() -> Replay:
    """From 300 users, and 15 more each day."""
    profiles = _profiles({day: np.arange(300 + 15 * number) for number, day in enumerate(_GENERATED_DAYS)})
    faults = {
        "a third of the profiles": Fault("input", _first(1 / 3)),
        "new ids": Fault("input", _renamed("id")),
        "every feature 0": Fault("input", lambda rows: rows.assign(a=0, b=0, c=0)),
        "features on the wrong users": Fault("input", lambda rows: rows.assign(id=np.roll(rows["id"], 7))),
    }
    return Replay("user_distances", {"max_distance": 1}, {"input": profiles}, faults, plant_every=11)


def _write(folder: Path, day: date, rows: Rows) -> None:
    (place := folder / f"dt={day}").mkdir(parents=True, exist_ok=True)
    rows.to_csv(place / "rows.csv", index=False)
    (place / "_SUCCESS").touch()


@contextmanager
def _planted(replay: Replay, fault: Fault, folder: Path, day: date) -> Iterator[dict[str, str]]:
    """Gives the settings that read the bad input. A fault of every day is one file, as a full export would be."""
    days = replay.inputs[fault.source]
    if fault.on_all_days:
        rows = pd.concat(fault.change(rows) for other, rows in days.items() if other <= day)
        rows.to_csv(folder / "all.csv", index=False)
        yield {fault.source: str(folder / "all.csv")}
    else:
        _write(folder / fault.source, day, fault.change(days[day]))
        yield {}
        _write(folder / fault.source, day, days[day])


def _night(replay: Replay, values: dict[str, Any], *, is_planted: bool) -> tuple[str, str]:
    """The verdict, and its words. A good night that is refused is then forced, so that the replay goes on."""
    pipeline = PIPELINES[replay.kind]
    try:
        result = run_pipeline(pipeline, pipeline.settings.parse(values))
    except GuardError as error:
        if not is_planted:
            run_pipeline(pipeline, pipeline.settings.parse(values | {"force": True}))
        return "refused", str(error)
    except InputError as error:
        if not is_planted:
            raise
        print(f"{values['day']}: refused before any guard. {error}", file=sys.stderr)
        return "refused", str(error)
    if is_planted and pipeline.contents:
        roll_back(result.output, pipeline.contents)
    return "flagged" if result.manifest.flags else "neither", " ".join(result.manifest.flags)


def replayed(replay: Replay, folder: Path) -> dict[str, Counter[str]]:
    """The verdicts on the good nights, and on each fault. Each that is wrong, or is a flag, goes to standard error."""
    shutil.rmtree(folder, ignore_errors=True)
    # With text ids no fault is caught merely because a column's type changed.
    values = replay.settings | {"output": str(folder / "out"), "id_type": "string", "keep_results_days": 3}
    values |= {source: str(folder / source) for source in replay.inputs} | {"threads": 1, "keep_work_hours": 0.02}
    verdicts = {name: Counter[str]() for name in ("good nights", *replay.faults)}
    is_due = False
    for number, (day, rows) in enumerate(next(iter(replay.inputs.values())).items(), 1):
        for source, days in replay.inputs.items():
            _write(folder / source, day, days[day])
        is_due |= number % replay.plant_every == 0
        if is_due and len(rows):
            is_due = False
            for name, fault in replay.faults.items():
                with _planted(replay, fault, folder, day) as changed:
                    verdict, words = _night(replay, values | changed | {"day": day}, is_planted=True)
                verdicts[name][verdict] += 1
                if verdict != "refused":
                    print(f"{day}, {name}: {verdict}. {words}", file=sys.stderr)
        verdict, words = _night(replay, values | {"day": day}, is_planted=False)
        verdicts["good nights"][verdict] += 1
        if words:
            print(f"{day}, a good night: {verdict}. {words}", file=sys.stderr)
    return verdicts


REPLAYS: dict[str, Callable[[], Replay]] = {
    "distances": distances,
    "friends": friends,
    "retail-28": lambda: retail(28),
    "retail-all": lambda: retail(None),
}


def main(repeats: int, *names: str) -> None:
    for name in names or REPLAYS:
        if name.startswith("retail") and not PUBLIC_DATA.is_dir():
            print(f"Skipped {name}: there is no {PUBLIC_DATA}.")
            continue
        verdicts = replayed(REPLAYS[name](), SCRATCH / f"guards/{name}")
        print(f"\n| {name} | refused | flagged | neither |\n|---|--:|--:|--:|")
        for what, counts in verdicts.items():
            print(f"| {what} | {counts['refused']} | {counts['flagged']} | {counts['neither']} |", flush=True)


if __name__ == "__main__":
    main(1, *sys.argv[1:])
