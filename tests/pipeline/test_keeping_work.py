"""What a command must not overwrite, and names and models that must not change their meaning."""

import json

import polars as pl
import pytest

import unbraid
from unbraid.axes.axes import Axes, Group
from unbraid.axes.axis import Axis, Value
from unbraid.axes.naming import check_names
from unbraid.errors import UserError
from unbraid.library.layout import holds_a_run
from unbraid.model.folders.finding import find_model

TABLE = pl.DataFrame({"prompt": "p", "response": ["a", "b"]})


@pytest.mark.parametrize("name", ["payoff.parquet", "logs/verify.base.log", "axis_metrics.csv"])
def test_a_users_file_in_the_way_is_refused_even_if_it_is_the_input(tmp_path, name):
    (file := tmp_path / name).parent.mkdir(exist_ok=True)
    TABLE.write_parquet(file)
    with pytest.raises(UserError, match="could be overwritten"):
        unbraid.discover(file, out=tmp_path)
    assert pl.read_parquet(file).equals(TABLE)


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_so_is_one_that_was_put_into_a_runs_folder(tmp_path, suffix):
    (tmp_path / "config.yaml").write_text("out: .")
    TABLE.write_parquet(tmp_path / "mine.parquet")
    assert holds_a_run(tmp_path)
    getattr(TABLE, f"write_{suffix}")(tmp_path / f"payoff.{suffix}")
    with pytest.raises(UserError, match="is not unbraid's"):
        holds_a_run(tmp_path)


def test_names_of_values_stop_a_run_in_which_the_values_changed_places(tmp_path):
    def found(share):
        values = [Value("“for”", share, markers=["for"]), Value("no “for”", 1 - share)]
        axis = Axis("“for” or not", sorted(values, key=lambda each: -each.share), "text")
        return Axes({"default": Group(0, 0, True, None, [axis])}, 0)

    names, memo = {"default": {0: {"style": ["loop", "direct"]}}}, tmp_path / "memo"
    check_names(found(0.55), names, memo)
    check_names(found(0.6), names, memo)
    with pytest.raises(UserError, match="the order of their values"):
        check_names(found(0.45), names, memo)


def test_the_model_that_was_last_asked_for_is_the_default(tmp_path):
    for job in ("warm_start/0", "product/0", "product/3"):
        (tmp_path / "models" / job).mkdir(parents=True)
        (tmp_path / "models" / job / "unbraid.json").touch()

    def taken(variant=None, **config):
        (tmp_path / "config.yaml").write_text(json.dumps(config))
        return find_model(tmp_path, variant, None).relative_to(tmp_path / "models").as_posix()

    assert taken(run=["product"]) == "product/0"
    assert taken(run=["product"], seeds=[3]) == "product/3"
    assert (
        taken(run=["product", "warm_start"])
        == taken("warm_start", run=["product"])
        == "warm_start/0"
    )
    with pytest.raises(UserError, match="mixture, which has not finished"):
        taken(run=["mixture"])
