"""Made-up input with a pattern to find."""

import numpy as np

from tests.items.model.reference import DAY
from tests.items.reference import write_rows

START = 1_700_006_400
RANKED = {"similarity": "cosine", "ranker": "trees"}
RANKING = "--similarity", "cosine", "--ranker", "trees"
EVENTS = "user", "item", "event", "time"


def chains(users=400, items=150):
    """Each user walks along the ids, a step a day."""
    random = np.random.default_rng(0)
    starts = random.integers([items, 12], size=(users, 2)).tolist()
    return [
        (user, (item + n) % items, 1, START + (day + n) * DAY)
        for user, (item, day) in enumerate(starts)
        for n in range(6)
    ]


def shoppers(users=300, days=24, seed=0):
    """Rows of ``EVENTS``. On a few days each user views three items of one kind, and often carts and buys the last."""
    random, rows = np.random.default_rng(seed), []
    for user in range(users):
        for day in sorted(random.choice(days, 4, replace=False).tolist()):
            items = (random.choice(20, 3, replace=False) * 5 + user % 5).tolist()
            steps = [*((item, "view") for item in items), (items[2], "cart"), (items[2], "purchase")]
            time = START + day * DAY + user * 60
            rows += [(user, *step, time + at) for at, step in enumerate(steps[: random.integers(3, 7)])]
    return rows


def write_catalogue(file, items=105, stock=lambda item: 5, kind=lambda item: item % 5):
    rows = [(item, f"Thing {item} of kind{kind(item)}", stock(item), 9.5 + stock(item)) for item in range(items)]
    return write_rows(file, rows, ["item", "title", "stock", "price"])
