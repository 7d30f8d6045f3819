import pytest


@pytest.fixture(autouse=True)
def few_trees(monkeypatch):
    monkeypatch.setattr("nearkin.ranking.learning.ROUNDS", 40)
