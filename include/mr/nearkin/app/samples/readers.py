"""Two weeks of an invented bookshop. Readers favour a genre or two, and their friends mostly share the first."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from itertools import product
from pathlib import Path

import numpy as np

from nearkin.app.samples.files import write_day, write_file
from nearkin.arrays import Array

DAYS = 14
_MARK = "_SAMPLE"
_GENRES = {
    "mystery": ("Silent Missing Ninth Crooked Vanished Midnight Poisoned Last", "Witness Alibi Ledger Lodger Verdict"),
    "science fiction": ("Outer Quantum Drifting Iron Frozen Second Hollow Distant", "Orbit Signal Colony Engine Moon"),
    "fantasy": ("Ashen Sleeping Golden Thorned Sunken Wandering Cursed Pale", "Crown Dragon Citadel Spell Throne"),
    "romance": ("Summer Secret Borrowed Reckless Parisian Stolen Tender Winter", "Letter Promise Waltz Wedding Kiss"),
    "history": ("Forgotten Northern Divided Merchant Bronze Fallen Coastal Long", "Empire Treaty Dynasty Siege Fleet"),
    "cooking": ("Weeknight Rustic Spiced Frugal Green Smoky Sunday Humble", "Kitchen Pantry Loaf Table Skillet"),
    "travel": ("Slow Overland Unmapped Alpine Southern Dusty Windward Endless", "Road Ferry Trail Passage Railway"),
    "nature": ("Wild Tidal Hidden Ancient Nesting Mossy Migrant Living", "Forest Marsh Meadow Reef River"),
}
# Typical reputation, up votes, down votes and views of lurkers, regulars, voters and authors.
_ACTIVITY = np.array([[3, 1, 0, 2], [120, 25, 1, 30], [90, 900, 60, 12], [6000, 150, 9, 1500]])


@dataclass(frozen=True)
class _Readers:
    genres: Array
    """Two favourites each."""
    appetite: Array
    activity: Array


def write_readers(root: Path, last_day: date, readers: int = 2000, days: int = DAYS) -> None:
    """Days that exist stay as they are. A root with other data in it is left alone."""
    if root.exists() and any(root.iterdir()) and not (root / _MARK).exists():
        return
    root.mkdir(parents=True, exist_ok=True)
    (root / _MARK).touch()
    random = np.random.default_rng(0)
    titles = [
        f"The {adjective} {noun} ({genre})"
        for genre, (adjectives, nouns) in _GENRES.items()
        for adjective, noun in random.permutation(list(product(adjectives.split(), nouns.split())))
    ]
    people = _Readers(
        genres=random.integers(len(_GENRES), size=(readers, 2)),
        appetite=random.lognormal(-0.3, 0.6, readers),
        activity=_ACTIVITY[random.choice(4, readers, p=[0.45, 0.3, 0.15, 0.1])]
        * random.lognormal(0, 0.3, (readers, 4)),
    )
    write_file(root / "catalogue.csv", ["item", "title"], ((1001 + book, title) for book, title in enumerate(titles)))
    write_file(root / "friendships.csv", ["user", "friend"], _friendships(people, random))
    for day in (last_day - timedelta(back) for back in range(days)):
        write_day(root / "ratings", day, ["user", "item", "rating", "time"], _ratings(people, len(titles), day))
        growth = 1 + day.toordinal() % 365 / 1000
        profiles = np.column_stack([np.arange(1, readers + 1), people.activity * growth]).astype(int)
        write_day(root / "profiles", day, ["id", "reputation", "up_votes", "down_votes", "views"], profiles.tolist())


def _ratings(people: _Readers, books: int, day: date) -> list[Sequence[object]]:
    random = np.random.default_rng(day.toordinal())
    shelf = books // len(_GENRES)
    reader = np.repeat(np.arange(len(people.appetite)), random.poisson(people.appetite))
    mood = random.choice(3, len(reader), p=[0.65, 0.25, 0.1])
    genre = np.where(mood < 2, people.genres[reader, mood % 2], random.integers(len(_GENRES), size=len(reader)))
    appeal = 1 / (np.arange(shelf) + 4)
    book = genre * shelf + random.choice(shelf, len(reader), p=appeal / appeal.sum())
    stars = np.clip(np.round(random.normal(4.4 - 0.8 * mood, 0.7)), 1, 5)
    moment = datetime.combine(day, time(), UTC).timestamp() + random.integers(86_400, size=len(reader))
    rows = np.column_stack([reader + 1, book + 1001, stars, moment]).astype(int)
    return list(rows[np.argsort(moment)].tolist())


def _friendships(people: _Readers, random: np.random.Generator) -> list[Sequence[object]]:
    """Circles of about 25 readers who share a genre, and a few links between circles."""
    seated = np.argsort(people.genres[:, 0], kind="stable")
    seat = np.repeat(np.arange(len(seated)), 4)
    near = np.minimum(seat // 25 * 25 + random.integers(25, size=len(seat)), len(seated) - 1)
    other = np.where(random.random(len(seat)) < 0.85, near, random.integers(len(seated), size=len(seat)))
    pairs = np.unique(np.sort(np.column_stack([seated[seat], seated[other]]) + 1), axis=0)
    return list(pairs[pairs[:, 0] != pairs[:, 1]].tolist())
