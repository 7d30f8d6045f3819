import numpy as np
import pytest

from benchmarks import split as simulation
from nearkin.split.arms import Arm, Division
from nearkin.split.outcomes import compare, verdict
from nearkin.split.statistics import Past, are_sizes_off, capped, more_days, reach

HALVES = [Arm("old", "a", 50), Arm("new", "b", 50)]
NO_PAST = Past(0).predictor()


def test_an_arm_follows_from_the_name_and_the_id_as_the_docs_compute_it():
    arms = [Arm(str(number), "a", 1) for number in range(100)]
    # printf 'spring:7' | sha256sum
    assert Division("spring", arms).numbers(["7"]) == [0x6F22D49F % 100]
    users = list(map(str, range(20_000)))
    spring, summer = (np.array(Division(name, HALVES).numbers(users)) for name in ("spring", "summer"))
    assert spring.mean() == pytest.approx(0.5, abs=0.01)
    assert (spring == summer).mean() == pytest.approx(0.5, abs=0.01)


def test_predictions_are_least_squares_and_leave_newcomers_alone():
    random, past = np.random.default_rng(0), Past(60)
    users, ages, values = random.integers(0, 50, 400), random.uniform(0, 90, 400), random.uniform(1, 9, 400)
    past.add(users, ages, values)
    weights, outcomes = 0.5 ** (ages / 28), random.uniform(0, 9, 60)
    spent, recent, rows, recent_rows = (np.bincount(users, one) for one in (values, weights * values, None, weights))
    features = np.column_stack([np.ones(50), spent, recent, np.log1p(rows), np.log1p(recent_rows)])
    fitted = features @ np.linalg.lstsq(features, outcomes[:50])[0]
    assert past.predictor().surprises(outcomes) == pytest.approx(outcomes - np.append(fitted, np.zeros(10)))


def test_only_the_top_hundredth_of_buyers_is_capped():
    values = np.concatenate([np.zeros(5000), np.arange(1.0, 201), [-999]])
    assert capped(values)[-4:].tolist() == [198, 198, 198, -198]
    assert capped(np.arange(99.0)).max() == 98


@pytest.mark.parametrize("shares", [(50, 50), (90, 10)])
def test_huge_customers_make_no_winner_in_whichever_arm_they_fall(shares):
    arms = [arm._replace(percent=percent) for arm, percent in zip(HALVES, shares, strict=True)]
    assigned = (np.arange(3000) % 100 >= shares[0]).astype(np.uint8)
    for holder in (0, 1):
        spent = np.ones(3000)
        spent[np.flatnonzero(assigned == holder)[:3]] = 1e6
        assert verdict(compare(arms, assigned, NO_PAST, "value", spent, 28), 28)[0] is None


def test_an_arm_that_wins_more_newcomers_is_credited_though_only_buyers_are_seen():
    assigned = np.repeat(np.uint8([0, 1]), [300, 500])
    old, new = compare(HALVES, assigned, NO_PAST, "buyers", np.ones(800), 28)
    assert (old.mean, new.mean) == (1, 1)
    assert 0 < new.low < new.difference == (1000 - 600) / 800
    assert are_sizes_off([300, 500], [0.5, 0.5])
    assert not are_sizes_off([370, 430], [0.5, 0.5])


def test_the_sentences():
    def said(bought, days=14):
        spent = np.concatenate([np.arange(2000) < count for count in bought]).astype(float)
        arms = [Arm(label, "a", 100 // len(bought)) for label in "abcd"[: len(bought)]]
        return verdict(compare(arms, np.arange(len(spent)) // 2000, NO_PAST, "buyers", spent, days), days)

    assert said([0, 0]) == (None, "After 14 days there are too few orders to compare the arms.")
    assert said([400, 600])[1].startswith("After 14 days b wins: b is at +50.0% against a in the share who bought (")
    assert said([600, 400])[0] == "a"
    assert said([400, 401])[1].endswith("would take over a year to show.")
    assert said([400, 440])[1].endswith(" more days.")
    assert said([400, 200, 600, 700])[0] == "d"
    assert said([400, 200, 200, 410])[0] is None


def test_the_wait_ends_on_the_first_day_that_the_interval_would_leave_out_zero():
    wait = more_days(1.0, 2.0, 10, 1)
    widths = [2.0 * reach(10 + days, 1) / reach(10, 1) * (10 / (10 + days)) ** 0.5 for days in (wait - 1, wait)]
    assert widths[0] >= 1 > widths[1]


def test_equal_arms_of_real_customers_seldom_get_a_winner_and_a_large_lift_is_found(shared, monkeypatch):
    monkeypatch.setattr(simulation, "STARTS", simulation.STARTS[-1:])
    (period,), random = simulation.periods(), np.random.default_rng(1)
    for share in (0.5, 0.1):
        by_value, by_buyers, by_t_test = simulation.false_winners(period, share, 500, random)
        assert max(by_value, by_buyers) <= 0.05 < by_t_test
    lifts, widths = simulation.lifted(period, 0.5, 10, random)
    assert (lifts > widths).any(0).all()
