import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unbraid.research.theory import fitting
from unbraid.research.theory.claims import CLAIMS, LINES, PARALLEL, random_factorization, random_toy
from unbraid.research.theory.toy import Split, Toy

RANDOM = st.integers(0, 2**32).map(np.random.default_rng)


@pytest.mark.parametrize("claim", CLAIMS)
def test_each_claim_holds(claim):
    outcomes = list(CLAIMS[claim]())
    assert outcomes and all(outcomes)


def test_a_case_worked_by_hand():
    toy = Toy(np.array([[0, 1], [1, 1]]), np.array([[0.25, 0.75]] * 2), np.array([0.5, 0.5]), 2)
    assert toy.p().tolist() == [[0.25, 0.75], [0, 1]]
    assert toy.entropy() == pytest.approx(0.5 * 0.562335)
    assert toy.information(toy.truth()) == pytest.approx(toy.entropy())
    assert not toy.is_factored_by(Split(toy.weights[:, ::-1], toy.truth().generator))


def test_a_swap_on_one_input_is_weak_recovery_and_on_all_is_strong():
    toy = LINES.toy(PARALLEL)
    one, every = (
        toy.truth().relabelled(np.array([[1, 0]] * n + [[0, 1]] * (5 - n))) for n in (1, 5)
    )
    assert toy.is_weakly_recovered(one.generator) and not toy.is_strongly_recovered(one.generator)
    assert toy.is_strongly_recovered(every.generator)
    assert not toy.is_weakly_recovered(toy.ignoring_z(2).generator)


@given(RANDOM, st.integers(1, 5))
def test_information_lies_between_nothing_and_both_entropies(rng, codes):
    toy = random_toy(rng)
    split = random_factorization(toy, codes, rng)
    assert toy.is_factored_by(split)
    assert -1e-9 <= toy.information(split) <= min(toy.entropy(), np.log(codes)) + 1e-9


@given(RANDOM, st.floats(0.01, 3))
def test_the_truth_is_optimal_below_one_and_ignoring_z_above(rng, beta):
    toy = random_toy(rng)
    splits = [toy.truth(), toy.ignoring_z(2), random_factorization(toy, 3, rng)]
    truth, ignoring, other = (toy.objective(each, each.posterior(), beta) for each in splits)
    assert (truth if beta < 1 else ignoring) <= min(truth, ignoring, other) + 1e-9


def test_unbraids_objective_changes_sides_at_one(monkeypatch):
    monkeypatch.setattr(fitting, "BETAS", [0.8, 1.25])
    runs = pl.DataFrame(fitting.information_by_beta(restarts=4)).sort("objective")
    below, above = (runs.filter(beta=beta).row(0, named=True) for beta in fitting.BETAS)
    assert below["information"] > 0.98 and above["information"] < 0.02
    assert below["objective"] == pytest.approx(0.8 * np.log(3), abs=0.01)


def test_a_small_class_is_recovered_strongly_and_a_free_one_only_weakly(monkeypatch):
    monkeypatch.setattr(fitting, "SAMPLE_SIZES", [128])
    runs = pl.DataFrame(fitting.recovery_by_capacity([1, 4], toys=10))
    small, free = (runs.filter(degree=degree).mean().row(0, named=True) for degree in (1, 4))
    assert small["strong"] >= 0.9 and free["weak"] >= 0.8 and free["strong"] <= 0.4
