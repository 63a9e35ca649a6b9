"""A rule's params: one that Snakemake watches for changes, and one that runs the stage."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from unbraid.fingerprint import stage_fingerprint
from unbraid.running.job import Job
from unbraid.seeds import stable_id

# They say how a result is computed, and not what it is. So running out of memory, or moving to
# another machine, costs no finished work.
UNWATCHED = {"vllm", "tracking", "curves_folder", "memo", "trust_remote_code"}


def job_params(
    stage: str, gpus: int = 0, watches: Sequence[Any] = (), **settings: Any
) -> dict[str, Callable[..., Any]]:
    """A setting may be a function of the wildcards. `watches` holds more reasons to rerun."""

    def given(wildcards: Any) -> dict[str, Any]:
        return {key: each(wildcards) if callable(each) else each for key, each in settings.items()}

    def watched(wildcards: Any) -> str:
        kept = {key: each for key, each in given(wildcards).items() if key not in UNWATCHED}
        if "compute" in kept:
            kept["compute"] = kept["compute"]["precision"]
        return json.dumps([kept, *watches, stage_fingerprint(stage)])

    # Snakemake does not watch a param that depends on the input.
    def job(wildcards: Any, input: Any, output: Any) -> str:
        values = given(wildcards)
        # These change what a half-done job's parts are.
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


def _listed(paths: Any) -> list[str]:
    return [str(paths)] if isinstance(paths, str) else list(map(str, paths))
