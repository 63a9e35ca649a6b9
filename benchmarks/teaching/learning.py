"""Teach each label on half of a table's prompts, and score the axis on the other half.

The true labels stand in for the judge. No description or example is given.

| method | labels |
|---|---|
| `words`, `encoder` | `teach` with its default budget, which includes the held-out labels |
| `noisy` | the same as `words`, with a tenth of the labels wrong |
| `random`, `random_encoder` | 200 at random, all learnt from |
| `setfit` | 200 at random, on which SetFit fine-tunes the encoder |
| `supervised` | the whole half, for a classifier of words that is told the true share |
"""

import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import polars as pl

import unbraid
from unbraid.axes.readers.taught import TaughtReader
from unbraid.library.teaching import Lesson, teach

from ..strategies.ceiling import supervised
from ..strategies.labelled import part
from ..strategies.records import SEEDS
from ..strategies.scorer import halves, phi

ENCODER = "Xenova/all-MiniLM-L6-v2"
BUDGET, WRONG = 200, 0.1


def taught(table: pl.DataFrame, method: str, _: Namespace) -> Iterator[dict]:
    task, labels = part(table)
    if method == "supervised":
        yield from ({"label": k, "phi": e} for k, e in supervised(task, labels).items())
        return
    items = task.items.select("prompt", response="own_text")
    for half, (seen, unseen) in enumerate(halves(items["prompt"])):
        if method == "setfit":
            yield from _setfit(items, labels, seen, unseen) if half == 0 else ()
            continue
        found = unbraid.discover(items.filter(seen), settings={"discover.most_axes": 1})
        cache: dict = {}
        for seed in SEEDS:
            for name, truth in labels.items():
                rng = np.random.default_rng([seed, half])
                said = truth[seen] ^ (rng.random(seen.sum()) < WRONG * (method == "noisy"))
                rows = items.filter(seen).with_columns(label=said)
                lesson, pauses = _lesson(rows, method, rng)
                reader = taught_reader(found, lesson, seed)
                marks = reader.chances(items["response"].filter(unseen), cache).chances > 0.5
                row = {"label": name, "half": half, "seed": seed, "true_share": said.mean()}
                yield row | figures(reader, marks, truth[unseen]) | pauses()


def taught_reader(found: unbraid.Discovery, lesson: Lesson, seed: int) -> TaughtReader:
    """Do what `Discovery.teach` does, short of making the tables and the page again."""
    published = found._published
    return teach(replace(published, config={**published.config, "seed": seed}), lesson).reader


def figures(reader: TaughtReader, marks: np.ndarray, truth: np.ndarray) -> dict:
    row = {"phi": phi(marks[:, None], truth).item(), "said_share": marks.mean()}
    accuracy = reader.accuracy or {}
    for name in ("share", "correlation"):
        row |= dict(
            zip([name, f"{name}_low", f"{name}_high"], accuracy.get(name) or (), strict=False)
        )
    return row


def _lesson(rows: pl.DataFrame, method: str, rng: np.random.Generator) -> tuple[Lesson, Callable]:
    """Return the lesson, and a function that gives the longest wait between two questions."""
    encoder = ENCODER if "encoder" in method else None
    if method.startswith("random"):
        given = rows[rng.permutation(len(rows))[:BUDGET]].select("response", "label")
        return Lesson("taught", labels=given, encoder=encoder), dict
    answers = {(prompt.strip(), text.strip()): label for prompt, text, label in rows.rows()}
    by_text, times = {text: label for (_, text), label in answers.items()}, []

    def judge(prompt: str, response: str) -> bool:
        times.append(time.perf_counter())
        return answers.get((prompt.strip(), response.strip()), by_text[response.strip()])

    lesson = Lesson("taught", judge=judge, budget=BUDGET, encoder=encoder)
    return lesson, lambda: {"asked": len(times), "longest_wait": float(np.diff(times).max())}


def _setfit(
    items: pl.DataFrame, labels: dict, seen: np.ndarray, unseen: np.ndarray
) -> Iterator[dict]:
    """Run SetFit once for each label, on one half."""
    from tempfile import TemporaryDirectory

    import torch
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    quickly = torch.autocast("cpu", torch.bfloat16, cache_enabled=False)
    rows = np.flatnonzero(seen)[np.random.default_rng([0, 0]).permutation(seen.sum())[:BUDGET]]
    for name, truth in labels.items():
        # Without class weights, its head never says yes to a rare behaviour.
        model = SetFitModel.from_pretrained(
            "sentence-transformers/all-MiniLM-L6-v2", head_params={"class_weight": "balanced"}
        )
        model.model_body[0].auto_model.set_attn_implementation("eager")
        data = {"text": items["response"].gather(rows).to_list(), "label": truth[rows].astype(int)}
        with TemporaryDirectory() as scratch, quickly:
            settings = TrainingArguments(
                scratch,
                max_steps=60,
                body_learning_rate=1e-4,
                report_to="none",
                save_strategy="no",
                show_progress_bar=False,
            )
            Trainer(model, settings, train_dataset=Dataset.from_dict(data)).train()
            marks = np.asarray(model.predict(items["response"].filter(unseen).to_list())) > 0
        row = {"label": name, "half": 0, "seed": 0, "said_share": marks.mean()}
        yield row | {"phi": phi(marks[:, None], truth[unseen]).item()}
