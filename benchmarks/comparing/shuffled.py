"""How often a comparison claims any change once the levels are shuffled.

Levels are dealt afresh to single responses, or to whole groups of rollouts, which stay alike.
The search for contrasts is made anew each time. The ordinary search never sees the levels.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

import unbraid
from unbraid.analysis.changes.study import study_levels
from unbraid.axes.adding import with_added_axes, with_new_values
from unbraid.library.results import Results
from unbraid.reading.levels import Levels, read_levels

from . import flawed_reward

TRIES = 20


def measure(work: Path, tables: Path) -> Iterator[dict]:
    cases = {
        "sft_and_dpo": (tables / "sft_and_dpo.parquet", None, [["model"]]),
        "flawed reward": (flawed_reward.rollouts(work, 0), flawed_reward.REWARDS, [["step"]]),
        "SmolLM2": (work / "smollm2/unbraid/rollouts", "rewards", [["step"]]),
        "grpo_runs": (tables / "grpo_runs.parquet", "reward", [["run"], ["step"], ["run", "step"]]),
    }
    for name, (table, scores, ways) in cases.items():
        results = unbraid.discover(table, scores=scores)._published.results
        prompts = results.responses.frame(["prompt_id"])["prompt_id"].rank("dense").to_numpy()
        for by in ways:
            columns = read_levels(results.responses, by)
            levels = np.column_stack([each.of_response for each in columns])
            groups = np.unique(np.column_stack([prompts, levels]), axis=0, return_inverse=True)[1]
            for unit, keys in {"responses": np.arange(len(levels)), "groups": groups}.items():
                if unit == "responses" or keys.max() + 1 < len(keys):
                    quiet = sum(
                        not _claims(results, _dealt(columns, keys, n)) for n in range(TRIES)
                    )
                    yield {
                        "table": name,
                        "by": " and ".join(by),
                        "dealt_to": unit,
                        "quiet": quiet,
                        "tries": TRIES,
                    }


def _dealt(columns: list[Levels], keys: np.ndarray, seed: int) -> list[Levels]:
    """Give the responses of each key the levels of another key."""
    donors = np.random.default_rng(seed).permutation(np.unique(keys, return_index=True)[1])
    return [replace(each, of_response=each.of_response[donors][keys]) for each in columns]


def _claims(results: Results, columns: list[Levels]) -> bool:
    """Return whether any change is called clear: of a share, the length, a score or the variety."""
    responses = results.responses
    axes = with_added_axes(results.fitted, responses, columns, results.values)
    values = with_new_values(axes, responses, results.values, None, lambda e: e.is_added)
    study = study_levels(axes, responses, values, results.verdicts, columns)
    return any(each.is_clear for each in study.claims)
