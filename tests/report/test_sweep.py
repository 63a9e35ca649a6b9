from support import variant

from unbraid.report.figures.comparison import sweeps


def test_a_sweep_is_three_variants_that_differ_in_beta_alone():
    rows = {f"b{beta}": variant("token", beta=beta) for beta in (0.1, 0.01, 1)}
    assert sweeps(rows | {"other": variant("token", gamma=1)}) == {
        "b0.1": {"b0.01": 0.01, "b0.1": 0.1, "b1": 1}
    }
    assert not sweeps(rows | {"b1": variant("token", beta=1, steps=3)})
