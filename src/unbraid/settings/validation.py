"""Turn a merged config into typed settings, or say what is wrong with it."""

import difflib
import re
from collections.abc import Iterable, Iterator, Mapping
from importlib.util import find_spec
from os.path import exists, isfile  # unlike Path's, these take a name of any length
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from unbraid.axes.names import DROP, axis_names, is_number, value_names
from unbraid.errors import MOST_LINES, UserError
from unbraid.model.latents.registry import LATENTS
from unbraid.reading.groups import UNGROUPED
from unbraid.research.benchmark.traces import FAMILIES
from unbraid.settings.schema import Config
from unbraid.user_functions import file_of

NOT_FOR_TEMPLATES = {
    "conversation",
    "messages",
    "tools",
    "tokenize",
    "add_generation_prompt",
    "chat_template",
}


def resolve(raw: Mapping[str, Any], defaults: Mapping[str, Any]) -> Config:
    """Check `raw`, and fill each variant's row from `train`. `defaults` has every valid key."""
    try:
        # First without the variants, so that a mistake under `train` is reported once.
        train = TypeAdapter(Config).validate_python({**raw, "variants": {}})["train"]
        variants = raw.get("variants")
        if isinstance(variants, dict):
            variants = {str(name): row for name, row in variants.items()}
            variants = {
                name: train | _own_keys(name, variants) if isinstance(row, dict) else row
                for name, row in variants.items()
            }
        config = TypeAdapter(Config).validate_python({**raw, "variants": variants})
        problems = list(_conflicts(config))
    except ValidationError as error:
        problems = [_describe(details, defaults) for details in error.errors()[:MOST_LINES]]
    if problems:
        raise _refusal(*problems)
    if not users_file(config):
        check_groups(config, config["benchmark"]["families"])
    return config


def has_labels(config: Config) -> bool:
    return not users_file(config) or config["labeller"] is not None


def users_file(config: Config) -> str | None:
    """Of prompts, or of responses. Without one, the benchmark is taken."""
    return config["prompts"]["file"] or config["responses"]["file"]


def check_groups(config: Config, groups: Iterable[str]) -> None:
    known = list(groups) if config["use_groups"] else [UNGROUPED]
    for key, words in {"codes": list(config["codes"]), "axes": list(config["axes"])}.items():
        for group in (group for group in words if group not in known):
            raise _refusal(f"{key}: there is no group {group!r}. Choose from {known}.")


def _refusal(*problems: str) -> UserError:
    return UserError("\n  ".join(["The config was refused:", *problems]))


def _own_keys(name: str, variants: Mapping[str, Any], seen: tuple[str, ...] = ()) -> dict[str, Any]:
    """A variant's row, laid over that of the variant it is `like`."""
    row = dict(variants[name])
    if (other := row.pop("like", None)) is None:
        return row
    if not isinstance(variants.get(other := str(other)), dict):
        raise _refusal(_not_an_option(f"variants.{name}.like", other, list(map(str, variants))))
    if other in (*seen, name) or len(seen) > 100:
        raise _refusal(f"variants.{name}.like: leads back to {other}. Break the circle.")
    return _own_keys(other, variants, (*seen, name)) | row


def _describe(error: ErrorDetails, defaults: Mapping[str, Any]) -> str:
    path = [str(part) for part in error["loc"] if part != "[key]"]
    key, value = ".".join(path), error["input"]
    match error["type"]:
        case "extra_forbidden":
            return f"{key}: no such key. The nearest is {_nearest_key(path, defaults)}."
        case "literal_error":
            options = re.findall(r"'(.+?)'", error["ctx"]["expected"])
            return _not_an_option(key, value, options)
        case "string_pattern_mismatch":
            return f"{key}: use only letters, digits, '_', '.' and '-' in a name, not {value!r}."
        case "missing":
            return f"{key}: is missing. Copy it from config.yaml."
    reason = error["msg"].removeprefix("Value error, ").removeprefix("Input ").partition(", ")[0]
    return f"{key}: {reason}; got {value!r:.80}."


def _nearest_key(path: list[str], defaults: Mapping[str, Any]) -> str:
    """A near spelling in the same section, or else the same word in another."""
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


def _not_an_option(key: str, value: object, options: list[str]) -> str:
    nearest = _nearest(value, options)
    return f"{key}: {value!r:.80} is not one of {', '.join(options)}. The nearest is {nearest}."


def _conflicts(config: Config) -> Iterator[str]:
    """What no single value shows."""
    if config["name"].lower() == "published":
        yield "name: 'published' is reserved. Choose another."
    if "base" in config["variants"]:
        yield "variants.base: the name 'base' is reserved for the base model. Choose another."
    for key, names in {"run": config["run"], "run_once": config["run_once"]}.items():
        for name in names:
            if name not in config["variants"]:
                yield _not_an_option(key, name, list(config["variants"]))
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
    yield from _tool_conflicts(config)
    yield from _benchmark_conflicts(config)


def _axis_conflicts(config: Config) -> Iterator[str]:
    named = axis_names(config["axes"])
    for group, words in named.items():
        names = [word for word in words.values() if word != DROP]
        if len(set(names)) < len(names):
            yield f"axes.{group}: axes cannot be merged. Give each a name of its own, or drop one."
        for number, said in config["axes"][group].items():
            values = value_names(said)
            is_unclear = len(set(values)) < len(values) or any(map(is_number, values))
            if is_unclear or (isinstance(said, dict) and len(said) > 1):
                yield f"axes.{group}.{number}: give one name, with a different word for each value."
    called = {word for words in named.values() for word in words.values()} - {DROP}
    for name, row in config["variants"].items():
        for axis in row["axes"]:
            if axis not in called and not re.fullmatch("[0-9]{1,9}", axis):
                yield f"variants.{name}.axes: no axis is called {axis!r}. Name one so under `axes`."
        if LATENTS[row["latent"]].has_axes and row["start"] != "axis":
            yield f"variants.{name}.start: a product latent needs `axis`."
        is_run = name in config["run"] + config["run_once"]
        if is_run and row["guided_share"] and not LATENTS[row["latent"]].has_axes:
            yield f"variants.{name}.guided_share: is for a product latent. Set it to 0."


def _input_conflicts(config: Config) -> Iterator[str]:
    prompts, base = config["prompts"], config["base"]
    if prompts["validation_share"] + prompts["test_share"] >= 1:
        yield "prompts.test_share: with prompts.validation_share, it must add up to less than 1."
    files = {"prompts.file": prompts["file"], "responses.file": config["responses"]["file"]}
    for key, name in files.items():
        if name and not exists(name):
            yield f"{key}: there is no file {name!r}, seen from {Path.cwd()}."
    if all(files.values()):
        yield "responses.file: it has its own prompts. Remove this, or prompts.file."
    if prompts["column"] and prompts["template"]:
        yield "prompts.template: give this or prompts.column, not both."
    if config["out"] and re.search(r"[{}]|[^/]{256}", config["out"]):
        yield "out: a folder's name may have no braces, and at most 255 characters."
    for key, groups in {"codes": config["codes"], "axes": axis_names(config["axes"])}.items():
        for group, words in groups.items():
            for number in (number for number, word in words.items() if is_number(word)):
                yield f"{key}.{group}.{number}: a number would not be taken for a name. Use a word."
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
    for key, name in functions.items():
        if name and not re.fullmatch(r".+\.py:\w+", name):
            yield f"{key}: write it as FILE.py:FUNCTION, not {name!r}."
        elif name and not isfile(file := file_of(name)):
            yield f"{key}: there is no file {str(file)!r}, seen from {Path.cwd()}."
    given = list(filter(None, [verifier["answers"], verifier["function"], verifier["scores"]]))
    for key, is_given in {"labeller": config["labeller"], "verifier": given}.items():
        if is_given and not users_file(config):
            yield f"{key}: the benchmark has its own. Set prompts.file, or remove this."
    if len(given) > 1:
        yield "verifier: give only one of answers, function and scores. Set the others to null."
    if verifier["scores"] and not config["responses"]["file"]:
        yield "verifier.scores: new samples have no scores. Use another verifier."


def _tool_conflicts(config: Config) -> Iterator[str]:
    if (file := config["vllm"]["requirements"]) and not isfile(file):
        yield f"vllm.requirements: there is no file {file!r}, seen from {Path.cwd()}."
    for option in {"model", "generation_config"} & config["vllm"]["options"].keys():
        yield f"vllm.options.{option}: samples would not be the base model's own. Remove it."
    for name in NOT_FOR_TEMPLATES & config["sample"]["template"]["arguments"].keys():
        yield f"sample.template.arguments.{name}: unbraid sets this itself. Remove it."
    tracking = config["tracking"]
    wanted = {"tensorboard": tracking["tensorboard"], "wandb": tracking["wandb_project"]}
    for package in filter(wanted.get, wanted):
        if not find_spec(package):
            yield f"tracking: {package} is not installed. Run `pip install {package}`."


def _benchmark_conflicts(config: Config) -> Iterator[str]:
    for family, weights in config["benchmark"]["strategy_weights"].items():
        strategies = FAMILIES[family].strategies
        if len(weights) != len(strategies) or not any(weights):
            yield (
                f"benchmark.strategy_weights.{family}: needs a weight for each of "
                f"{', '.join(strategies)}, and one of them above 0; got {weights}."
            )
    grid, base = config["benchmark"]["sizes"]["grid"], config["benchmark"]["sizes"]["base"]
    if not grid["fewest_moves"] <= grid["most_moves"] <= grid["largest"]:
        yield "benchmark.sizes.grid.most_moves: must lie between fewest_moves and largest."
    if base["smallest"] > base["largest"]:
        yield "benchmark.sizes.base.smallest: must not be above largest."
