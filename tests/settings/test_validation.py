import re
from argparse import Namespace
from functools import reduce
from operator import getitem
from pathlib import Path

import pytest
import yaml
from support import ROOT

from unbraid import commands
from unbraid.errors import UserError
from unbraid.pipeline.config_checks import workflow_config
from unbraid.settings.declaring import defaults_of
from unbraid.settings.schema import Config


def with_overlay(text):
    return workflow_config(yaml.safe_load(text))


@pytest.mark.parametrize(
    ("overlay", "message"),
    [
        ("trian: {steps: 1}", "trian: no such key. The nearest is train."),
        ("train: {stpes: 1}", "train.stpes: no such key. The nearest is train.steps."),
        ("variants: {elbo: {betta: 1}}", "The nearest is variants.elbo.beta."),
        ("beta: 0.1", "beta: no such key. The nearest is train.beta."),
        ("benchmark: {sizes: {sort: {digit: 5}}}", "The nearest is benchmark.sizes.sort.digits."),
        ("benchmark: {families: [srot]}", "The nearest is sort."),
        ("base: {family_weights: {gird: 2}}", "The nearest is grid."),
        ("run: [elbow]", "The nearest is elbo."),
        ("run_once: [kmean]", "The nearest is kmeans."),
        ("variants: {mine: {like: tokn}}", "The nearest is token."),
        ("variants: {a: {like: b}, b: {like: a}}", "leads back to a"),
        ("benchmark: {strategy_weights: {sum: [7, 3]}}", "a weight for each of left-to-right"),
        ("train: {steps: many}", "train.steps: should be a valid integer; got 'many'."),
        ("train: {steps: 1.5}", "train.steps: should be a valid integer"),
        ("train: {steps: true}", "train.steps: should be a number"),
        ("train: {steps: 0}", "train.steps: should be greater than or equal to 1"),
        ("train: 3", "train: should be a valid dictionary"),
        ("variants: {mine: 3}", "variants.mine: should be a valid dictionary"),
        (
            "variants: {token: {alpha: 2}}",
            "variants.token.alpha: should be less than or equal to 1",
        ),
        ("variants: {elbo: {beta: .nan}}", "variants.elbo.beta: should be a finite number"),
        ("variants: {base: {}}", "reserved"),
        ("name: published", "reserved"),
        ("name: ../up", "name: use only letters"),
        ("seeds: []", "seeds: List should have at least 1 item"),
        ("seeds: [1, 1]", "seeds: list each value once"),
        ("base: {heads: 5}", "base.width: must be a multiple"),
        ("base: {fine_tune: true}", "base.fine_tune: needs a pretrained model"),
        ("{prompts: {file: nowhere.jsonl}, base: {model: m}}", "prompts.file: there is no file"),
        ("prompts: {test_share: 0.95}", "add up to less than 1"),
        ("benchmark: {sizes: {grid: {most_moves: 12}}}", "grid.most_moves: must lie between"),
    ],
)
def test_a_mistake_is_named(overlay, message):
    with pytest.raises(UserError) as refusal:
        with_overlay(overlay)
    assert message in str(refusal.value)


def test_values_that_arrive_as_text_are_read():
    config = with_overlay(
        "{name: 7, seeds: ['1'], base: {model: 'null'},"
        " variants: {elbo: {beta: 1e-4, steps: '10', global_scale: 'false'}}}"
    )
    elbo = config["variants"]["elbo"]
    assert (elbo["beta"], elbo["steps"], elbo["global_scale"]) == (0.0001, 10, False)
    assert (config["name"], config["seeds"], config["base"]["model"]) == ("7", [1], None)


@pytest.mark.parametrize(
    "file",
    [
        *(f"tests/released/configs/{e}.yaml" for e in ("full", "uneven", "wording", "unnamed")),
        "results/published/smollm2/resolved_config.yaml",
    ],
)
def test_a_config_that_an_earlier_version_stored_is_read_as_it_was(file, monkeypatch):
    monkeypatch.chdir(ROOT)
    text = (ROOT / file).read_text()
    config = with_overlay(text)
    for variant, row in yaml.safe_load(text)["variants"].items():
        assert config["variants"][variant].items() >= row.items()


def test_a_stored_config_keeps_its_names_for_codes_and_says_which_setting_is_fixed(caplog):
    old = (
        "{codes: {sum: {0: a}}, upgrade_to: null, assign: {least_jaccard: 0.7, main_directions: 9}}"
    )
    assert with_overlay(old)["axes"] == {"sum": {"code": {0: "a"}}}
    assert caplog.messages == ["assign.main_directions is no longer a setting. It is 8."]


@pytest.mark.parametrize(
    ("job", "first"), [("find", "seed"), ("steer", "run"), ("benchmark", "name")]
)
def test_the_printed_config_is_the_default_one_with_one_jobs_settings_first(capsys, job, first):
    commands.config(Namespace(job=job))
    printed = capsys.readouterr().out
    assert with_overlay(printed) == with_overlay("{}")
    keys = list(yaml.safe_load(printed))
    assert keys[0] == first and sorted(keys) == sorted(defaults_of(Config))
    assert "per_prompt: 16 # always at temperature 1" in printed


def test_the_page_of_settings_gives_their_true_defaults():
    rows = re.findall(r"(?m)^\| `([\w.]+)` \| `(.*?)` \|", (ROOT / "docs/settings.md").read_text())
    assert len(rows) >= 20
    for key, default in rows:
        assert reduce(getitem, key.split("."), defaults_of(Config)) == yaml.safe_load(default), key


def test_a_new_variant_is_a_row_over_the_shared_settings():
    config = with_overlay("{train: {steps: 7, gamma: 2}, variants: {mine: {gamma: 1}}}")
    assert config["variants"]["mine"] == config["train"] | {"gamma": 1}
    assert config["variants"]["mine"]["steps"] == 7


def test_a_variant_can_start_from_another():
    rows = with_overlay("variants: {mine: {like: kmeans, steps: 7}}")["variants"]
    assert rows["mine"] == rows["warm_start"] | {"start": "kmeans", "steps": 7}


@pytest.mark.parametrize("file", sorted(ROOT.glob("ex*/*.yaml")), ids=lambda f: f.name)
def test_each_experiment_is_valid_and_writes_under_its_own_name(file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("experiments", "examples"):
        Path(name).symlink_to(ROOT / name)
    Path("results").mkdir()
    for name in ("mbpp_prompts", "traces"):  # a script writes each
        Path(f"results/{name}.jsonl").touch()
    config = with_overlay(file.read_text())
    assert config["name"] == file.stem
    assert with_overlay(yaml.safe_dump(config)) == config
