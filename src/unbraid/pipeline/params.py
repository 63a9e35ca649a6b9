"""A rule's params: one that Snakemake watches for changes, and one that runs the stage."""

import ast
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from unbraid.pipeline.job import Job
from unbraid.pipeline.upgrades import code_of, is_kept
from unbraid.seeds import stable_id

# They say how a result is computed, and not what it is. So running out of memory, or moving to
# another machine, costs no finished work.
UNWATCHED = {
    "vllm",
    "tracking",
    "curves_folder",
    "memo",
    "earlier",
    "said",
    "code",
    "trust_remote_code",
}


class JobParams:
    """A rule has its stage's name. `defaults` is the default config, resolved."""

    def __init__(self, workflow: Any, defaults: Mapping[str, Any], keeps_older_work: bool) -> None:
        self._workflow, self._defaults, self._keeps = workflow, defaults, keeps_older_work

    def __call__(
        self, stage: str, gpus: int = 0, watches: Sequence[Any] = (), **settings: Any
    ) -> dict[str, Callable[..., Any]]:
        """A setting may be a function of the wildcards. `watches` holds more reasons to rerun."""

        def given(wildcards: Any) -> dict[str, Any]:
            return {key: e(wildcards) if callable(e) else e for key, e in settings.items()}

        def current(wildcards: Any) -> str:
            kept = {key: each for key, each in given(wildcards).items() if key not in UNWATCHED}
            if "compute" in kept:
                kept["compute"] = kept["compute"]["precision"]
            return json.dumps([kept, *watches, code_of(stage)])

        def watched(wildcards: Any) -> str:
            now, before = current(wildcards), self._recorded(stage, wildcards)
            if before and is_kept(stage, json.loads(before), json.loads(now), self._defaults):
                return before
            return now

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
                "tracked": stable_id(current(wildcards), json.dumps(parts)),
                "gpus": gpus if gpus and values["compute"]["device"] != "cpu" else 0,
            }
            return json.dumps(description)

        return {"watched": watched, "job": job}

    def _recorded(self, stage: str, wildcards: Any) -> str | None:
        """What Snakemake noted as `watched` when this job last ran."""
        if not self._keeps:
            return None
        output = self._workflow.get_rule(stage).output[0]
        noted = self._workflow.persistence.params(output.apply_wildcards(wildcards)) or []
        return next((ast.literal_eval(each) for each in noted if each.startswith("'[{")), None)


def _listed(paths: Any) -> list[str]:
    return [str(paths)] if isinstance(paths, str) else list(map(str, paths))
