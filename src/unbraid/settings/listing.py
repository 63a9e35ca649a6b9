"""The output of `unbraid config`: every setting, with its default and its help, as YAML."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, get_type_hints

from typing_extensions import is_typeddict

from unbraid.settings.declaring import setting_in
from unbraid.settings.schema import Config
from unbraid.settings.validation import default_config

# For each job: its heading, and the top-level keys that it adds to those of the jobs before it.
JOBS = {
    "find": (
        "Finding and comparing strategies: unbraid discover, check and apply",
        "seed use_groups define axes labeller discover compare verifier report prompts responses "
        "encoder written_names server",
    ),
    "steer": (
        "Sampling and steering a model: unbraid run",
        "run sampler base sample guide steering generate compute vllm",
    ),
    "benchmark": (
        "Training adapters, and the paper's benchmark: snakemake",
        "name out seeds run_once benchmark assign train variants evaluate tracking",
    ),
}


def settings_as_yaml(first_job: str) -> Iterator[str]:
    """Yield the lines of a whole default config, starting with the settings of one job."""
    hints, defaults = get_type_hints(Config, include_extras=True), default_config()
    for job in sorted(JOBS, key=lambda job: job != first_job):
        heading, keys = JOBS[job]
        yield f"# {heading}" if job == first_job else f"\n# {heading}"
        yield from _lines({key: hints[key] for key in keys.split()}, defaults, "")


def _lines(hints: Mapping[str, Any], values: Mapping[str, Any], indent: str) -> Iterator[str]:
    for name, hint in hints.items():
        help = hint.__doc__ if is_typeddict(hint) else setting_in(hint).help
        comment = f" # {help}" if help else ""
        if is_typeddict(hint):
            yield f"{indent}{name}:{comment}" if indent else f"\n{name}:{comment}"
            yield from _lines(
                get_type_hints(hint, include_extras=True), values[name], indent + "  "
            )
        elif name == "variants":
            yield f"\n{name}:{comment}"
            yield from (f"  {key}: {json.dumps(row)}" for key, row in values[name].items())
        else:
            yield f"{indent}{name}: {json.dumps(values[name])}{comment}"
