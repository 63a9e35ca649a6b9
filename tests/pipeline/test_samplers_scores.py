"""The reference pass takes the built-in sampler's scores, once it has checked them."""

import pytest

from unbraid.errors import UserError
from unbraid.model.backbone.logits import COLUMNS
from unbraid.pipeline.stages import score
from unbraid.storage.tables import every_column, read_rows, read_settings, read_table, write_table


@pytest.fixture
def scores(pipeline, tmp_path):
    """Of the pipeline's samples, after a change to the scores that they came with."""
    file = pipeline.folder / "sample_shard/out"
    rows = read_table(file, "samples", every_column("samples")).to_pylist()

    def run(name, change):
        changed = [row | {"sampler_scores": change(row["sampler_scores"])} for row in rows]
        write_table(
            samples := tmp_path / f"{name}.in", "samples", changed, read_settings(file, "samples")
        )
        pipeline.run("score_shard", tmp_path / name, inputs={"samples": samples})
        found = read_rows(tmp_path / name / "out", "reference")
        return [each for row in found for column in COLUMNS for each in row[column]]

    return run


def shifted(by):
    return lambda columns: [[each + by for each in column] for column in columns]


def test_they_are_those_that_a_pass_of_its_own_gives(scores):
    computed = scores("computed", lambda _: None)
    assert scores("kept", shifted(0)) == pytest.approx(computed, abs=1e-3)
    assert scores("marked", shifted(0.01)) == pytest.approx([e + 0.01 for e in computed], abs=1e-3)


def test_wrong_ones_are_noticed_and_computed_again(scores, caplog):
    assert scores("wrong", shifted(0.2)) == scores("computed", lambda _: None)
    assert "off by 0.20 nats" in caplog.text


def test_samples_that_are_not_the_models_own_stop_the_run(pipeline, tmp_path):
    """Each token is less surprising than it should be, as at a lower temperature."""
    shard, samples = pipeline.folder / "score_shard/out", pipeline.folder / "sample_shard/out"
    rows = read_rows(shard, "reference")
    colder = [row | {"surprisal": [each / 2 for each in row["surprisal"]]} for row in rows]
    write_table(tmp_path / "colder", "reference", colder, {})
    score.run(samples, [shard], tmp_path / "fine")
    with pytest.raises(UserError, match=r"calibration is -.*sampler: transformers"):
        score.run(samples, [tmp_path / "colder"], tmp_path / "out")
    assert not (tmp_path / "out").exists()
