"""More draws or more prompts keep the samples that there are."""

import pytest
from support import CONFIG, ROOT

from unbraid.pipeline.stages import sample_shard
from unbraid.storage.tables import read_rows, read_settings, write_table

PROMPTS = ["grid:1,2>3,4", "grid:0,0>2,3", "grid:2,2>5,5"]


@pytest.fixture
def sample(tmp_path):
    """It marks the first run's responses, so that a redrawn one cannot pass for a kept one."""

    def run(name, prompts, seed=0, **changes):
        rows = [{"prompt_id": each, "prompt": each, "group": "grid"} for each in prompts]
        write_table(tmp_path / "prompts", "prompts", rows, {})
        (scratch := tmp_path / f"{name}.scratch").mkdir()
        sample_shard.run(
            *(tmp_path / "prompts", ROOT / "results/published/full/base", tmp_path / name, scratch),
            sample=CONFIG["sample"] | {"per_prompt": 2} | changes,
            seed=seed,
            shard=0,
            vllm=None,
            compute=CONFIG["compute"],
            earlier=str(tmp_path / "first"),
        )
        return read_rows(tmp_path / name, "samples")

    marked = [row | {"response": "kept"} for row in run("first", PROMPTS[:2])]
    write_table(tmp_path / "first", "samples", marked, read_settings(tmp_path / "first", "samples"))
    return lambda *arguments, **changes: [
        e["response"] == "kept" for e in run("second", *arguments, **changes)
    ]


def test_only_the_new_ones_are_drawn(sample):
    assert sample(PROMPTS, per_prompt=3) == [True, True, False] * 2 + [False] * 3


@pytest.mark.parametrize(
    "change", [{"seed": 1}, {"max_new_tokens": 9}, {"stop": [";"]}, {"prefill": "2"}]
)
def test_any_other_change_draws_them_all_again(sample, change):
    assert sample(PROMPTS[:2], **change) == [False] * 4
