"""Turns a merged config into typed settings, or says what is wrong with it."""

import copy
import difflib
import re
from collections.abc import Iterable, Iterator, Mapping
from os.path import isfile  # unlike Path's, these take a name of any length
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from unbraid.errors import MOST_LINES, UserError
from unbraid.pipeline_files import PIPELINE
from unbraid.settings.axis_names import DROP, FLAT_AXIS, is_number, namings_in
from unbraid.settings.declaring import defaults_of
from unbraid.settings.schema import Config
from unbraid.settings.yaml_text import read_settings_file
from unbraid.storage.migration import migrate_config
from unbraid.user_functions import file_of, is_a_function

RESOLVED = "resolved_config.yaml"  # in a folder of results: every setting that made them


def default_config() -> dict[str, Any]:
    """Return the declared defaults, with the variants and the run of the project's config.yaml."""
    return dict(merged(defaults_of(Config), read_settings_file(PIPELINE / "config.yaml")))


def stored_config(folder: Path) -> dict[str, Any]:
    """Return the settings with which a folder's axes were published, over today's defaults."""
    # A run that trains publishes its axes long before it writes resolved_config.yaml.
    names = ["axes/config.yaml"] * has_model_report(folder) + [RESOLVED]
    file = next((folder / name for name in names if (folder / name).is_file()), None)
    stored = read_settings_file(file) if file else {}
    migrate_config(stored, warns=False)
    return dict(merged(default_config(), stored))


def has_model_report(folder: Path) -> bool:
    """Whether the folder's report.html is, or will be, about trained models and not about axes."""
    return (folder / "models").exists() or not (folder / "report.html").exists()


def merged(below: Any, above: Any) -> Any:
    """Merge one config over another key by key, at every depth, as Snakemake does."""
    if not (isinstance(below, Mapping) and isinstance(above, Mapping)):
        return copy.deepcopy(above)
    return {**below, **{key: merged(below.get(key), each) for key, each in above.items()}}


def resolve(given: Mapping[str, Any]) -> Config:
    """Merge `given` over the defaults, check it, and fill in what follows from other settings.

    A variant's row is filled from `train`, and a column under `lower_is_better` becomes a score.
    """
    defaults, given = default_config(), copy.deepcopy(dict(given))
    migrate_config(given)
    raw, adapter = merged(defaults, given), TypeAdapter(Config)
    try:
        # First without the variants, so that a mistake under `train` is reported once.
        train = adapter.validate_python({**raw, "variants": {}})["train"]
        if isinstance(variants := raw["variants"], dict):
            variants = {str(name): row for name, row in variants.items()}
            variants = {
                name: train | _own_keys(name, variants) if isinstance(row, dict) else row
                for name, row in variants.items()
            }
        config = adapter.validate_python({**raw, "variants": variants})
    except ValidationError as error:
        problems = [_describe(details, defaults) for details in error.errors()[:MOST_LINES]]
        raise refusal(*problems) from None
    if problems := list(_conflicts(config)):
        raise refusal(*problems)
    if not ((verifier := config["verifier"])["answers"] or verifier["function"]):
        verifier["scores"] = list(dict.fromkeys(verifier["scores"] + verifier["lower_is_better"]))
    return config


def has_labels(config: Config) -> bool:
    return not users_file(config) or config["labeller"] is not None


def users_file(config: Config) -> str | None:
    """Return the user's file of prompts or responses, or None if the run takes the benchmark."""
    return config["prompts"]["file"] or config["responses"]["file"]


def refusal(*problems: str) -> UserError:
    return UserError("\n  ".join(["The config was refused:", *problems]))


def _own_keys(name: str, variants: Mapping[str, Any], seen: tuple[str, ...] = ()) -> dict[str, Any]:
    """Return a variant's row, merged over the row of the variant that it is `like`."""
    row = dict(variants[name])
    if (other := row.pop("like", None)) is None:
        return row
    if not isinstance(variants.get(other := str(other)), dict):
        raise refusal(not_an_option(f"variants.{name}.like", other, list(map(str, variants))))
    if other in (*seen, name) or len(seen) > 100:
        raise refusal(f"variants.{name}.like: leads back to {other}. Break the circle.")
    return _own_keys(other, variants, (*seen, name)) | row


def _describe(error: ErrorDetails, defaults: Mapping[str, Any]) -> str:
    path = [str(part) for part in error["loc"] if part != "[key]"]
    key, value = ".".join(path), error["input"]
    match error["type"]:
        case "extra_forbidden":
            return f"{key}: no such key. The nearest is {_nearest_key(path, defaults)}."
        case "literal_error":
            options = re.findall(r"'(.+?)'", error["ctx"]["expected"])
            return not_an_option(key, value, options)
        case "string_pattern_mismatch":
            return f"{key}: use only letters, digits, '_', '.' and '-' in a name, not {value!r}."
    reason = error["msg"].removeprefix("Value error, ").removeprefix("Input ").partition(", ")[0]
    return f"{key}: {reason}; got {value!r:.80}."


def _nearest_key(path: list[str], defaults: Mapping[str, Any]) -> str:
    """Suggest a key with a near spelling in the same section, or else the same key in another."""
    *section, word = path
    siblings = defaults
    for part in ["train"] if path[0] == "variants" else section:
        siblings = siblings[part]
    if not difflib.get_close_matches(word[:100], siblings, cutoff=0.75):
        for key in _keys(defaults):
            if key.rpartition(".")[2] == word:
                return key
    return ".".join([*section, _nearest(word, siblings)])


def _keys(section: Mapping[str, Any]) -> Iterator[str]:
    yield from section
    for name, value in section.items():
        if isinstance(value, dict):
            yield from (f"{name}.{key}" for key in _keys(value))


def _nearest(word: object, options: Iterable[str]) -> str:
    return difflib.get_close_matches(str(word)[:100], list(options), n=1, cutoff=0)[0]


def not_an_option(key: str, value: object, options: list[str]) -> str:
    nearest = _nearest(value, options)
    return f"{key}: {value!r:.80} is not one of {', '.join(options)}. The nearest is {nearest}."


def _conflicts(config: Config) -> Iterator[str]:
    """Yield the problems that involve more than one setting."""
    if config["name"].lower() == "published":
        yield "name: 'published' is reserved. Choose another."
    if "base" in config["variants"]:
        yield "variants.base: the name 'base' is reserved for the base model. Choose another."
    for key, names in {"run": config["run"], "run_once": config["run_once"]}.items():
        for name in names:
            if name not in config["variants"]:
                yield not_an_option(key, name, list(config["variants"]))
    lists: dict[str, list[Any]] = {
        "run": config["run"],
        "seeds": config["seeds"],
        "benchmark.separators": config["benchmark"]["separators"],
        "benchmark.families": config["benchmark"]["families"],
    }
    for key, values in lists.items():
        if len(set(values)) < len(values):
            yield f"{key}: list each value once; got {values}."
    for name, row in config["variants"].items():
        if row["alpha"] and row["token_weights"] == "sum":
            yield f"variants.{name}.alpha: has no meaning with token_weights: sum. Set it to 0."
    for name in filter(config["variants"].__contains__, config["run"] + config["run_once"]):
        if config["variants"][name]["start"] == "labels" and not has_labels(config):
            yield f"variants.{name}.start: there are no labels. Use head, or give a labeller."
    yield from _axis_conflicts(config)
    yield from _input_conflicts(config)
    yield from _judge_conflicts(config)


def _axis_conflicts(config: Config) -> Iterator[str]:
    namings = namings_in(config["axes"])
    for name in config["define"]:
        if not name.strip() or is_number(name) or name in (DROP, FLAT_AXIS):
            yield f"define: {name!r} cannot be the name of an axis. Use another word."
    for group, axes in namings.items():
        for axis, naming in axes.items():
            if isinstance(axis, str) and axis not in (FLAT_AXIS, *config["define"]):
                yield f"axes.{group}: no axis {axis!r} is defined. Give its number in the report."
            if naming.name in config["define"] and naming.name != axis:
                yield f"axes.{group}.{axis}: {naming.name!r} is a defined axis. Use another name."
    called = {each.name for axes in namings.values() for each in axes.values()} - {DROP}
    for name, row in config["variants"].items():
        for axis in row["axes"]:
            if axis not in (*called, *config["define"]) and not re.fullmatch("[0-9]{1,9}", axis):
                yield f"variants.{name}.axes: no axis is called {axis!r}. Name one so under `axes`."


def _input_conflicts(config: Config) -> Iterator[str]:
    prompts, base = config["prompts"], config["base"]
    if prompts["validation_share"] + prompts["test_share"] >= 1:
        yield "prompts.test_share: with prompts.validation_share, it must add up to less than 1."
    files = {"prompts.file": prompts["file"], "responses.file": config["responses"]["file"]}
    if all(files.values()):
        yield "responses.file: it has its own prompts. Remove this, or prompts.file."
    if config["compare"]["by"] and not config["responses"]["file"]:
        yield "compare.by: new samples have no column to compare by. Give a table of responses."
    if prompts["column"] and prompts["template"]:
        yield "prompts.template: give this or prompts.column, not both."
    if config["out"] and re.search(r"[{}]|[^/]{256}", config["out"]):
        yield "out: a folder's name may have no braces, and at most 255 characters."
    if base["model"] is None:
        needs_model = {
            "prompts.file": prompts["file"],
            "run": config["responses"]["file"] and config["run"] + config["run_once"],
            "discover.rivals": config["responses"]["file"] and config["discover"]["rivals"],
            "base.fine_tune": base["fine_tune"],
            "base.revision": base["revision"],
        }
        for key in filter(needs_model.get, needs_model):
            yield f"{key}: needs a pretrained model. Set base.model to a hub name or a folder."
    if base["width"] % (2 * base["heads"]):
        yield f"base.width: must be a multiple of twice base.heads ({2 * base['heads']})."


def _judge_conflicts(config: Config) -> Iterator[str]:
    verifier = config["verifier"]
    functions = {"labeller": config["labeller"], "verifier.function": verifier["function"]}
    functions |= {
        f"define.{k}": each for k, each in config["define"].items() if is_a_function(each)
    }
    for key, name in functions.items():
        if name and not is_a_function(name):
            yield f"{key}: write it as FILE.py:FUNCTION, not {name!r}."
        elif name and not isfile(file := file_of(name)):
            yield f"{key}: there is no file {str(file)!r}, seen from {Path.cwd()}."
    given = list(filter(None, [verifier["answers"], verifier["function"], verifier["scores"]]))
    for key, is_given in {"labeller": config["labeller"], "verifier": given}.items():
        if is_given and not users_file(config):
            yield f"{key}: the benchmark has its own. Set prompts.file, or remove this."
    if len(given) > 1:
        yield "verifier: give only one of answers, function and scores. Set the others to null."
    lower = verifier["lower_is_better"]
    if lower and (verifier["answers"] or (verifier["function"] and set(lower) != {"score"})):
        yield (
            "verifier.lower_is_better: takes columns of scores, or `score` for those of a function."
            " Set it to null, or give --scores."
        )
    if not config["responses"]["file"]:
        if verifier["scores"]:
            yield "verifier.scores: new samples have no scores. Use another verifier."
        elif lower and not given:
            yield "verifier.lower_is_better: new samples have no scores. Give --verifier too."
