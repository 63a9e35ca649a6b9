"""How often the list of unusual responses leads with a rare behaviour, and what the list costs.

A table needs `prompt` and `response`. Its prompts are dealt to 20 steps at random, and without a
`reward` of its own, 40% of its responses are rewarded at random.
"""

import time
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

import unbraid
from unbraid.analysis.unusual.listing import Listing, list_unusual
from unbraid.axes.evidence.encoder import load_encoder
from unbraid.reading.levels import read_levels
from unbraid.reading.memory_tables import TableInMemory
from unbraid.reading.responses import ResponseTable
from unbraid.reading.stored_responses import store_responses

from ..strategies.records import SEEDS
from .behaviours import BEHAVIOURS
from .learning import ENCODER

STEPS, FIRST_STEP, SHARE, READ = 20, 17, 0.01, 20


def planted(table: pl.DataFrame, method: str, arguments: Namespace) -> Iterator[dict]:
    """Put one sentence into 1% of the responses, all of them late and rewarded."""
    file = arguments.wordings
    for name, wordings in (
        BEHAVIOURS | ({file.stem: file.read_text().splitlines()} if file else {})
    ).items():
        for seed in SEEDS:
            rows = _as_a_run(table, rng := np.random.default_rng(seed)).to_dicts()
            late = [n for n, row in enumerate(rows) if row["step"] >= FIRST_STEP]
            chosen = rng.choice(late, round(SHARE * len(rows)), replace=False)
            for place, n in enumerate(chosen):
                lines = rows[n]["response"].split("\n")
                lines.insert(rng.integers(len(lines)) + 1, wordings[place % len(wordings)])
                rows[n] |= {"response": "\n".join(lines), "reward": 1}
            listing = _listed(pl.DataFrame(rows), method)
            steps = [int(each["first_step"]) for each in listing.new_groups]
            row = {"behaviour": name, "seed": seed, "planted": len(chosen)}
            row |= {"among_first_20": _hits(listing, chosen), "has_a_finding": float(bool(steps))}
            yield row | {"first_step": steps[0] if steps else None}


def unchanged(table: pl.DataFrame, method: str, _: Namespace) -> Iterator[dict]:
    """Count findings where nothing is planted, with steps shuffled by prompt and by response."""
    for shuffled in ("prompts", "responses"):
        findings = []
        for seed in range(20):
            rows = _as_a_run(table, np.random.default_rng(seed))
            if shuffled == "responses":
                rows = rows.with_columns(pl.col("step").shuffle(seed))
            findings.append(bool(_listed(rows, method).new_groups))
        yield {"shuffled": shuffled, "runs": len(findings), "with_a_finding": float(sum(findings))}


def thinned(table: pl.DataFrame, method: str, _: Namespace) -> Iterator[dict]:
    """Keep only enough responses with the table's one label for it to be 2% of them."""
    label = table.select(pl.col("^label_.*$")).to_series()
    for seed in range(12):
        kept = table.filter(label).sample(round(len(table) / 50), seed=seed)
        rows = pl.concat([kept, table.filter(~label)])["prompt", "response"]
        row = {"seed": seed, "labelled": len(kept)}
        yield row | {"among_first_20": _hits(_listed(rows, method), np.arange(len(kept)))}


def cost(table: pl.DataFrame, *_: object) -> Iterator[dict]:
    """Time the list against the rest of `discover --by step --scores reward`, in one process."""
    for copies in (1, 4):
        renamed = (table.with_columns(pl.col("prompt") + " " + "x" * n) for n in range(copies))
        rows = _as_a_run(pl.concat(renamed), np.random.default_rng(0))
        began = time.perf_counter()
        published = unbraid.discover(rows, by="step", scores="reward")._published
        whole, began = time.perf_counter() - began, time.perf_counter()
        replace(published.results, unusual=None).listed(published.config)
        own = time.perf_counter() - began
        yield {"responses": len(rows), "seconds": own, "share_of_the_rest": own / (whole - own)}


def _as_a_run(table: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    prompt = table["prompt"].rank("dense").to_numpy().astype(int) - 1
    steps = rng.permutation(prompt.max() + 1) % STEPS + 1
    reward = table.get_column("reward", default=pl.Series(rng.random(len(table)) < 0.4))
    return table.select("prompt", "response", step=steps[prompt], reward=reward.cast(pl.Float64))


def _listed(rows: pl.DataFrame, method: str) -> Listing:
    table = ResponseTable(TableInMemory(rows.to_dicts()), None, None, [])
    responses, is_a_run = store_responses(table, None, None), "step" in rows.columns
    assert len(responses) == len(rows)
    rewards = rows["reward"].to_numpy() if is_a_run else None
    encoder = load_encoder(ENCODER) if method == "encoder" else None
    return list_unusual(responses, rewards, read_levels(responses, ["step"] * is_a_run), encoder)


def _hits(listing: Listing, rows: np.ndarray) -> float:
    return float(np.isin(listing.entries["row"][:READ].to_numpy(), rows).sum())
