"""Settings as users write them."""

from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import DEFAULTS, ROOT

from unbraid.errors import UserError
from unbraid.pipeline.config_checks import workflow_config
from unbraid.pipeline.snakefile_config import with_text_as_written
from unbraid.settings.editing import EditableConfig
from unbraid.settings.validation import _keys
from unbraid.settings.yaml_text import parse, parse_assignment, read_settings_file


@pytest.mark.parametrize("text", ["2026_01", "010", "1.10", "no", "2020-13-45", "1e3", "12:30"])
def test_a_name_stays_as_it_is_written(text, tmp_path):
    config = EditableConfig(ROOT / "workflow/own_prompts.yaml")
    config.set(*parse_assignment(f"base.revision={text}", "--set"))
    config.set(*parse_assignment(f"codes={{{text} : {{0: {text}}}}}", "--set"))
    config.save(tmp_path / "config.yaml")
    stored = read_settings_file(tmp_path / "config.yaml")
    assert (stored["base"]["revision"], stored["codes"]) == (text, {text: {0: text}})


def test_what_snakemake_took_for_a_number_is_put_back(tmp_path):
    (tmp_path / "c.yaml").write_text("base: {revision: 1.10}\nseed: 010")
    given = SimpleNamespace(
        configfiles=[tmp_path / "c.yaml"], config_args=["name=2026_01", "seed=3"]
    )
    loaded = {"name": 202601, "seed": 3, "base": {"revision": 1.1}}
    expected = {"name": "2026_01", "seed": 3, "base": {"revision": "1.10"}}
    assert with_text_as_written(loaded, given) == expected


@pytest.mark.parametrize(
    "text",
    [
        "[" * 3000 + "]" * 3000,
        "&a [*a]",
        "".join(f"k{n + 1}: &k{n + 1} [*k{n}, *k{n}, *k{n}]\n" for n in range(12)).join(
            ["k0: &k0 x\n", ""]
        ),
    ],
    ids=["deep", "circular", "aliases"],
)
def test_yaml_without_end_is_refused(text):
    with pytest.raises(UserError, match="nested over"):
        parse(text, "it")


NASTY = [
    "9" * 400,
    "2020-13-45",
    '"["',
    "[",
    "{a: {b: 1}}",
    "{2020-01-01: {0: a}}",
    "[[]]",
    "null",
    "~x",
]
NASTY += [
    "1e999",
    ".nan",
    "a" * 5000,
    '"\\0"',
    '"\\e[2J"',
    '"\\ud83d"',
    "!!set {a}",
    "{like: [a]}",
    "-1",
    "{}",
]
KEYS = [*_keys(DEFAULTS), "vllm.options.a", "define.a.b", "axes.g.x", "seed.a.b", "variants.7"]


@settings(max_examples=120, suppress_health_check=list(HealthCheck))
@given(st.sampled_from(KEYS), st.sampled_from(NASTY) | st.text("a1:,-[]{}&*!'\" \n", max_size=8))
def test_any_setting_gives_a_config_or_a_short_error(tmp_path, key, value):
    (file := tmp_path / "config.yaml").write_text("name: mine")
    try:
        config = EditableConfig(file)
        config.set(*parse_assignment(f"{key}={value}", "--set"))
        checked = workflow_config(config.values)
    except UserError as error:
        assert len(str(error)) < 3000 and "\x1b" not in str(error)
    else:
        config.save(file)
        assert workflow_config(read_settings_file(file)) == checked


def test_an_overlays_path_is_the_runs_own_file_or_else_seen_from_here(tmp_path, monkeypatch):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/p.csv").touch()
    (tmp_path / "run/config.yaml").write_text("name: mine")
    monkeypatch.chdir(tmp_path)
    config = EditableConfig(tmp_path / "run/config.yaml")
    config.lay_over({"prompts": {"file": "p.csv"}, "labeller": "mine.py:f"})
    assert (config.get("prompts.file"), config.get("labeller")) == (
        "p.csv",
        f"{tmp_path}/mine.py:f",
    )
