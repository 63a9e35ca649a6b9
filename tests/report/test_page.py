import polars as pl

from unbraid.report.training_page import Cell, cautions, headline, metric_table

BASE = {"validity": 0.99, "finished": 1.0, "base_loss": 40.0}


def metrics(**variants):
    """A metric's value may be a list, with one for each seed."""
    return pl.DataFrame(
        {"variant": variant, "seed": seed, "group": "all", "metric": name}
        | {"value": value, "low": value - 0.05, "high": value + 0.05}
        for variant, row in variants.items()
        for name, values in row.items()
        for seed, value in enumerate(values if isinstance(values, list) else [values])
    )


def labelled(consistency, chance, kl):
    row = {"consistency": consistency, "consistency_chance": chance, "kl": kl}
    return row | {"validity": 0.98, "marginal_kl": 0.1}


def test_the_best_is_furthest_above_chance_so_dropping_strategies_cannot_win():
    text = headline(
        metrics(
            base=BASE,
            elbo=labelled(0.33, 0.33, 0.0),
            narrow=labelled(0.99, 0.95, 1.0),
            good=labelled(0.8, 0.33, 2.0),
        )
    )
    assert text.startswith("good did best")
    assert "80%" in text and "elbo collapsed" in text


def test_no_winner_is_declared_within_the_noise():
    text = headline(metrics(base=BASE, weak=labelled(0.35, 0.33, 2.0)))
    assert text.startswith("No variant is clearly")


def test_it_says_when_nothing_was_found():
    assert headline(metrics(base=BASE, a=labelled(0.3, 0.3, 0.0))).startswith("Nothing was found")
    unhelpful = {"kl": 3.0, "loss_explained": 0.01, "marginal_kl": 0.2}
    assert headline(metrics(base=BASE, a=unhelpful)).startswith("Nothing was found")
    helpful = unhelpful | {"loss_explained": 1.5}
    assert "1.50 of the base model's 40.0 nats" in headline(metrics(base=BASE, a=helpful))


def test_a_cell_shows_the_interval_of_one_seed_or_the_range_of_several():
    cells = metric_table(metrics(one={"kl": 0.5}, many={"kl": [0.2, 0.8]}), "all", ["kl", "absent"])
    assert cells["one"] == [Cell("0.500", "0.45 to 0.55"), Cell()]
    assert cells["many"][0] == Cell("0.500", "0.20 to 0.80")


def test_cautions_appear_only_when_due():
    assert cautions(metrics(base=BASE), 0.5, "test") == []
    assert len(cautions(metrics(base={"validity": 0.9}), -9, "validation", finished=0.5)) == 4


def test_each_group_in_which_z_does_not_carry_over_is_named_whatever_the_mean_says():
    transfer_and_repeatability = {
        ("swaps", 0, "grid"): (0.99, 0.99),
        ("swaps", 1, "grid"): (0.66, 0.98),
        ("swaps", 1, "sum"): (0.81, 0.99),
        ("swaps", 1, "all"): (0.74, 0.98),
        ("ignores", 0, "sum"): (0.4, 0.41),
        ("ignores", 1, "sum"): (0.33, 0.35),
    }
    rows = pl.DataFrame(
        {"variant": variant, "seed": seed, "group": group, "metric": name, "value": value}
        for (variant, seed, group), values in transfer_and_repeatability.items()
        for name, value in zip(["transfer", "repeatability"], values, strict=True)
    )
    assert not cautions(rows, 0, "test", on_the_benchmark=False)
    changed, weak = cautions(rows, 0, "test")
    assert "different things on different prompts in swaps (grid 0.66)." in changed
    assert "not reliably" in weak and "in ignores (sum 0.33)." in weak
