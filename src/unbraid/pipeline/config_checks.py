"""The checks of a config that need the model's registries or the benchmark."""

from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from os.path import exists, isfile
from pathlib import Path
from typing import Any

from unbraid.model.conditioning.registry import CONDITIONERS
from unbraid.model.latents.registry import LATENTS
from unbraid.reading.groups import check_named_groups
from unbraid.research.benchmark.traces import FAMILIES
from unbraid.settings.schema import Config
from unbraid.settings.validation import not_an_option, refusal, resolve, users_file

NOT_FOR_TEMPLATES = {
    "conversation",
    "messages",
    "tools",
    "tokenize",
    "add_generation_prompt",
    "chat_template",
}


def workflow_config(given: Mapping[str, Any]) -> Config:
    """Resolve a config, and make the further checks that a run of the workflow needs."""
    config = resolve(given)
    checks = (_variant_conflicts, _tool_conflicts, _benchmark_conflicts)
    if problems := [problem for check in checks for problem in check(config)]:
        raise refusal(*problems)
    if not users_file(config):
        check_named_groups(config, config["benchmark"]["families"])
    return config


def _variant_conflicts(config: Config) -> Iterator[str]:
    rows = {f"variants.{name}": row for name, row in config["variants"].items()}
    for key, row in ({"train": config["train"]} | rows).items():
        if row["latent"] not in LATENTS:
            raise refusal(not_an_option(f"{key}.latent", row["latent"], list(LATENTS)))
        if (conditioner := row["conditioner"]) not in CONDITIONERS:
            raise refusal(not_an_option(f"{key}.conditioner", conditioner, list(CONDITIONERS)))
    for name, row in config["variants"].items():
        has_axes = LATENTS[row["latent"]].has_axes
        if has_axes and row["start"] != "axis":
            yield f"variants.{name}.start: a {row['latent']} latent needs `axis`."
        if name in config["run"] + config["run_once"] and row["guided_share"] and not has_axes:
            yield f"variants.{name}.guided_share: is for a product latent. Set it to 0."


def _tool_conflicts(config: Config) -> Iterator[str]:
    if (table := users_file(config)) and not exists(table):
        key = "prompts" if config["prompts"]["file"] else "responses"
        yield f"{key}.file: there is no file {table!r}, seen from {Path.cwd()}."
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
