import polars as pl
import pytest

from unbraid.report.figures.latent import LOGGED, training

HISTORY = pl.DataFrame({"variant": "token", "seed": 0, "step": [1, 2]}).with_columns(
    **dict.fromkeys([*LOGGED, "base_reconstruction"], 0.5)
)


@pytest.mark.parametrize(("steps", "panels"), [([2], []), ([1, 2], ["Validity"])])
def test_a_metric_has_a_panel_only_if_it_makes_a_line(steps, panels):
    row = {"variant": "token", "seed": 0, "group": "all", "metric": "validity", "value": 1.0}
    figure = training(HISTORY, pl.DataFrame(row | {"step": steps})).figure
    assert [each.get_title() for each in figure.axes] == [*panels, *LOGGED.values()]
