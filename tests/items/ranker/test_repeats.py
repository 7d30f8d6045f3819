import numpy as np
import pytest

from nearkin.ingest.events.kinds import NO_EVENTS
from nearkin.items.model.histories import Histories
from nearkin.items.model.preferences import DAY
from nearkin.items.model.queries import Queries, Traits
from nearkin.items.signals.repeats import _HABITS, _habits


def test_a_habit_counts_days_and_not_rows():
    ages, items = np.array([30, 20, 20, 15, 10, 3]), np.array([5, 5, 5, 2, 5, 2], np.uint32)
    histories = Histories(np.array([0, 0, 6]), items, np.ones(6), (100 - ages) * DAY, np.zeros(6, np.uint16))
    none, _, habit = _habits(Queries(histories, Traits(6, 100 * DAY, "days", True, True, NO_EVENTS, ())))
    assert not none.any()
    assert dict(zip(_HABITS, habit, strict=True)) == pytest.approx(
        {
            "days": 3,
            "gap": 10,
            "idle": 11,
            "due": 1.1,
            "share of visits": 3 / 5,
            **{f"{days} days": sum(0.5 ** (age / days) for age in (10, 20, 30)) for days in (7, 120)},
            **{f"visits by {factor}": factor + factor**3 + factor**4 for factor in (0.7, 0.95)},
        }
    )
