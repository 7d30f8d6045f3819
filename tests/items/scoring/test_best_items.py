"""The kernel for plain sums gives the lists of the general scorer, to the last digit."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nearkin.items.scoring import best_items
from nearkin.items.scoring.score_job import Score
from tests.items.reference import both_tables, long_tailed


@pytest.mark.parametrize(
    ("options", "constants"),
    [
        pytest.param(["--similarity", "cosine"], {}, id="cosine"),
        pytest.param(["--similarity", "rp3beta", "--top", 200], {}, id="lists longer than the head"),
        pytest.param(["--similarity", "pearson", "--threshold", -1, "--neighbours", "all"], {}, id="both signs"),
        pytest.param(["--similarity", "loglikelihood"], {"_NARROW_STAMPS": 0}, id="wide stamps"),
    ],
)
def test_the_lists_are_those_of_the_general_scorer(nearkin, tmp_path, monkeypatch, options, constants):
    users, items, ratings = long_tailed(3, users=900, items=9000, draws=8, slope=0.6)
    ratings = ratings.astype(np.float64) - 1.1
    pq.write_table(pa.table({"user": users, "item": items, "rating": ratings}), tmp_path / "in")
    for name, value in constants.items():
        monkeypatch.setattr(best_items, name, value)
    nearkin("recommend", tmp_path / "in", "--output", tmp_path / "quick", *options)
    monkeypatch.setattr(Score, "_is_plain", lambda *_: False)
    nearkin("recommend", tmp_path / "in", "--output", tmp_path / "general", *options)
    quick = both_tables(tmp_path / "quick")
    assert len(quick[0]) > 5000 and quick == both_tables(tmp_path / "general")
