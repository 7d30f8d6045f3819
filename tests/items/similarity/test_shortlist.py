"""Dropping pairs early changes no neighbour, and no digit of a similarity."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nearkin.contract.block import Block
from nearkin.items.model.definition import Model
from nearkin.items.model.item_statistics import ItemStatistics
from nearkin.items.model.measures import MEASURES
from nearkin.items.model.preferences import DAY, Preferences
from nearkin.items.similarity import shortlist
from nearkin.items.similarity.neighbours import Neighbours, user_terms
from nearkin.kernels.sparse import Accumulator, Rows

USERS, ITEMS = 400, 300


def neighbours_of(model):
    random = np.random.default_rng(0)
    users, items = np.nonzero(random.random((USERS, ITEMS)) < 0.95 * np.arange(1, ITEMS + 1) ** -0.7)
    vectors = Block(
        offsets=np.searchsorted(users, np.arange(USERS + 1)),
        items=items.astype(np.uint32),
        ratings=random.choice([1, 1, 1, 0.1, 0.3, 0, -1], len(items)),
        times=random.integers(0, 9, len(items)) * DAY,
    )
    preferences = Preferences.of(vectors, model, 9 * DAY)
    statistics = ItemStatistics.gather(lambda: [preferences], ITEMS, model)
    terms = Rows(vectors["offsets"], statistics.places[items], user_terms(model.similarity, preferences, None))
    finder = Neighbours(model, statistics, USERS, Accumulator(ITEMS), lambda: None)
    return [one.tolist() for one in finder.measured(model.similarity, 0, preferences.ratings.transposed(ITEMS), terms)]


@pytest.mark.parametrize("options", [{"neighbours": 5}, {"neighbours": 60, "half_life": 0.01, "threshold": -1}])
@pytest.mark.parametrize("similarity", [name for name, measure in MEASURES.items() if measure.estimate])
def test_the_neighbours_are_those_of_all_the_pairs(monkeypatch, similarity, options):
    model, sizes, reaching = Model(similarity=similarity, **options), [], shortlist._reaching

    def watched(offsets, *others):
        kept = reaching(offsets, *others)
        sizes.append((offsets[-1], kept[0][-1]))
        return kept

    monkeypatch.setattr(shortlist, "_reaching", watched)
    # So that the popular items' counts are beyond the table.
    monkeypatch.setattr(shortlist, "_MOST_LOGARITHMS", 50)
    quick = neighbours_of(model)
    assert sizes and (model.half_life or all(2 * after < before for before, after in sizes))
    monkeypatch.setattr(shortlist.Shortlist, "of", lambda *_: None)
    assert quick == neighbours_of(model)


@given(st.integers(0, 2**32))
def test_every_pair_that_ties_with_the_last_place_stays(seed):
    random = np.random.default_rng(seed)
    size, keep = int(random.integers(1, 400)), int(random.integers(1, 40))
    values = random.choice([np.nan, np.inf, -np.inf, *random.normal(size=random.integers(1, 200))], size)
    values = np.sort(values)[:: random.choice([1, -1])] if random.random() < 0.5 else values
    row = Rows(np.array([0, size]), np.arange(size, dtype=np.uint32), values)
    kept = shortlist.Shortlist(None, USERS)(row, np.ones(1), keep)
    last = min(np.sort(values[~np.isnan(values)])[-keep:], default=np.inf)
    assert set(np.flatnonzero(values >= last)) <= set(kept.columns)
