"""Ratings that are stored as counts of halves give the same similarities."""

import pytest

from nearkin.items.similarity import weighted_sums
from tests.items.reference import both_tables, long_tailed, write_rows


@pytest.mark.parametrize(("odd_rating", "fits"), [(127.5, True), (128, False), (0.25, False), (-1, False)])
def test_one_rating_decides_and_no_digit_changes(nearkin, tmp_path, monkeypatch, odd_rating, fits):
    users, items, _ = long_tailed(4, users=200, items=150, draws=8)
    rows = [(user, item, (user + item) % 11 / 2) for user, item in zip(users.tolist(), items.tolist(), strict=True)]
    file = write_rows(tmp_path / "in.csv", [*rows, (999, rows[0][1], odd_rating), (999, rows[1][1], 1)])
    options, verdicts, are_halves = ("--similarity", "cosine", "--partitions", 3), [], weighted_sums.are_halves
    monkeypatch.setattr(weighted_sums, "are_halves", lambda terms: verdicts.append(are_halves(terms)) or verdicts[-1])
    nearkin("recommend", file, "--output", tmp_path / "narrow", *options)
    monkeypatch.setattr(weighted_sums, "are_halves", lambda _: False)
    nearkin("recommend", file, "--output", tmp_path / "wide", *options)
    assert all(verdicts) == fits
    assert both_tables(tmp_path / "narrow") == both_tables(tmp_path / "wide")
