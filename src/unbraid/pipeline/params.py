"""A rule's params: one that Snakemake watches for changes, and one that runs the stage."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from unbraid.pipeline.fingerprint import stage_fingerprint
from unbraid.pipeline.job import Job
from unbraid.seeds import stable_id
from unbraid.settings.declaring import defaults_of
from unbraid.settings.schema import Config

# These arguments say how a result is computed, and not what it is. So running out of memory, or
# moving to another machine, reruns no finished job.
UNWATCHED = {"vllm", "tracking", "curves_folder", "memo", "earlier", "said", "code"}
UNWATCHED |= {"trust_remote_code", "keeps_states", "whole_config", "searches_again"}
_DEFAULTS = defaults_of(Config)
# The arguments of stages that hold a section of the config.
SECTIONS = {name: _DEFAULTS[name] for name in ("base", "sample", "assign", "discover", "generate")}
SECTIONS |= {name: _DEFAULTS[name] for name in ("steering", "evaluate")}
SECTIONS |= {"training": _DEFAULTS["train"]}


def job_params(
    kept_params: Mapping[str, str],
    stage: str,
    gpus: int = 0,
    watches: Sequence[Any] = (),
    watched_settings: Mapping[str, Any] | None = None,
    **settings: Any,
) -> dict[str, Callable[..., Any]]:
    """Return the params of the rule that runs `stage`.

    Args:
        kept_params: The params of jobs that other releases made, as `upgrades.py` explains.
        stage: The name of a module in `stages/`.
        gpus: How many the stage can use.
        watches: Values whose change reruns the job. The stage does not get them.
        watched_settings: Settings whose change reruns the job. The stage does not get them.
        settings: The stage's keyword arguments. A setting may be a function of the wildcards.
    """

    def given(wildcards: Any) -> dict[str, Any]:
        return {key: e(wildcards) if callable(e) else e for key, e in settings.items()}

    def watched(wildcards: Any) -> str:
        kept = {key: each for key, each in given(wildcards).items() if key not in UNWATCHED}
        if kept.get("compute"):
            kept["compute"] = kept["compute"]["precision"]
        text = watched_text(stage, kept | dict(watched_settings or {}), watches)
        return kept_params.get(stable_id(text), text)

    # Snakemake does not watch a param that depends on the input.
    def job(wildcards: Any, input: Any, output: Any) -> str:
        values = given(wildcards)
        # A half-done job cannot resume if its shards or its sampler have changed.
        parts = [values.get("compute", {}).get("shards"), values.get("vllm") is None]
        description: Job = {
            "stage": stage,
            "inputs": {name: _listed(paths) for name, paths in input.items()},
            "outputs": {name: str(path) for name, path in output.items()},
            "settings": values,
            "tracked": stable_id(watched(wildcards), json.dumps(parts)),
            "gpus": gpus if gpus and values["compute"]["device"] != "cpu" else 0,
        }
        return json.dumps(description)

    return {"watched": watched, "job": job}


def watched_text(stage: str, settings: Mapping[str, Any], watches: Sequence[Any]) -> str:
    """Return a job's settings and the hash of its code as text, for Snakemake to watch.

    Every section has exactly today's keys, and elsewhere empty or false values are left out. So the
    text does not change merely because a release adds or deletes a setting.
    """
    canonical = {}
    for name, value in _plain(settings).items():
        if value and name in SECTIONS:
            value = {
                key: value.get(key, default) for key, default in _plain(SECTIONS[name]).items()
            }
        elif isinstance(value, dict):
            value = {key: each for key, each in value.items() if each}
        if value:
            canonical[name] = value
    return json.dumps([canonical, *watches, stage_fingerprint(stage)], sort_keys=True)


def _plain(value: Any) -> Any:
    """Return the value as JSON reads it back, with 1 and 1.0 alike."""
    return json.loads(json.dumps(value), parse_int=float)


def _listed(paths: Any) -> list[str]:
    return [str(paths)] if isinstance(paths, str) else list(map(str, paths))
