"""A training run as it goes: each step's rollouts are saved, and read on fitted axes."""

import gzip
import json
import logging
import re
from collections.abc import Sequence
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl

from unbraid.analysis.changes.rollouts import traits_of
from unbraid.analysis.estimates import advantages_within
from unbraid.axes.axes import PUBLISHED, Axes
from unbraid.axes.axis import MEASURE, Axis
from unbraid.axes.readers.base import Batch
from unbraid.errors import UserError
from unbraid.library.applying import for_text_alone
from unbraid.library.grouped_rollouts import Group, as_rows
from unbraid.library.run_folder import Request
from unbraid.library.searching import TextSearch
from unbraid.reading.memory_tables import TableInMemory, for_json
from unbraid.reading.response_frames import searched_frames
from unbraid.reading.responses import ResponseTable
from unbraid.reading.stored_responses import store_responses
from unbraid.storage.atomic import atomically
from unbraid.storage.tables import Row

logger = logging.getLogger(__name__)
ROLLOUTS, FOUND = "rollouts", "found"  # in the watch's folder
UNDONE = ".undone"  # among the rollouts: those of steps that a resumed run takes again
LONGEST_NAME = 40  # characters, in a metric's key


class Watch:
    """It knows no trainer. Without `axes`, it fits its own once `fit_after` steps are done."""

    def __init__(self, folder: Path, axes: Axes | None, fit_after: int) -> None:
        if axes and len(axes.groups) > 1:
            raise UserError(
                f"These axes are for the groups {list(axes.groups)}, and a trainer's prompts have "
                "none. Find axes in a table without the column `group`."
            )
        self.folder, self._given, self._fit_after = folder, axes and for_text_alone(axes), fit_after

    def begin(self, step: int) -> None:
        """Starts after `step`. Rollouts that an earlier run left beyond it are set aside."""
        if not step and self.folder.exists():
            names = (self.folder.with_name(f"{self.folder.name}.{n}") for n in count(1))
            moved = self.folder.rename(next(each for each in names if not each.exists()))
            logger.warning("The rollouts of an earlier run are now in %s.", moved)
        last = self._file_of(step)
        for file in (each for each in last.parent.glob("step_*") if each > last):
            (last.parent / UNDONE).mkdir(exist_ok=True)
            file.replace(last.parent / UNDONE / file.name)
        self._axes, self._next_fit = self._given, self._fit_after
        self._last_group: Group | None = None
        if not self._axes and (self.folder / FOUND / PUBLISHED).exists():
            self._take(Axes.of_folder(self.folder / FOUND))

    def observe(self, step: int, groups: Sequence[Group]) -> dict[str, float]:
        """Saves the step's groups of rollouts, and returns their metrics.

        A rollout has a `prompt`, a `response`, its `rewards` by name, as weighted in training,
        and the `advantage` that the trainer gave it.
        """
        rows, self._last_group = list(as_rows(step, groups, self._last_group)), groups[-1]
        lines = (json.dumps(row, default=for_json) + "\n" for row in rows)
        with atomically(self._file_of(step)) as partial:
            partial.write_bytes(gzip.compress("".join(lines).encode(), 1, mtime=0))
        if not self._axes and step >= self._next_fit:
            self._next_fit = 2 * step  # in case there are still too few prompts
            self._fit()
        return metrics_of(self._axes, rows) if self._axes else {}

    def _file_of(self, step: int) -> Path:
        return self.folder / ROLLOUTS / f"step_{step:08}.jsonl.gz"

    def _fit(self) -> None:
        settings = [("compare.by", ["step"]), ("verifier.scores", ["rewards"])]
        sources = {"responses": self.folder / ROLLOUTS}
        request = Request(self.folder / FOUND, False, sources, (), settings, overwrites=True)
        try:
            found = TextSearch(1, {}).in_a_folder(request)
        except UserError as error:
            logger.warning("No axes yet; the next try is at step %d. %s", self._next_fit, error)
            return
        logger.warning("%s\nThe report is %s", found, found and found.report)
        self._take(Axes.of_folder(request.folder))

    def _take(self, axes: Axes) -> None:
        """Keeps them only if they hold more than the length and the layout."""
        if any(axis.source != MEASURE for group in axes.groups.values() for axis in group.axes):
            self._axes = axes


def metrics_of(axes: Axes, rows: Sequence[Row]) -> dict[str, float]:
    """The share of each value among the rows, and any advantages that can be measured."""
    (group,) = axes.groups.values()
    responses = store_responses(ResponseTable(TableInMemory(rows), None, None, []), None, None)
    frame = pl.concat(searched_frames(responses, False, ["columns"]))
    batch, prompts = Batch(frame, group.vocabulary), frame["prompt_id"].rank("dense").to_numpy()
    columns = list(map(json.loads, frame["columns"]))
    scores = {"net_advantage": np.array([each["advantage"] for each in columns], float)}
    for name in dict.fromkeys(name for each in columns for name in each["rewards"]):
        scores[f"advantage/{name}"] = np.array([e["rewards"].get(name) for e in columns], float)
    read, metrics = {axis.number: axis.read(batch) for axis in group.axes}, {}
    for trait in traits_of(group.axes):
        chances, key = read[trait.axis.number], _key_of(trait.axis, trait.value)
        has = np.where(chances.any(1), chances.argmax(1) == trait.value, np.nan)
        if not np.isnan(has).all():
            metrics[f"share/{key}"] = float(np.nanmean(has))
        for name, own in scores.items():
            if len(leads := advantages_within(prompts, has, own).advantage):
                metrics[f"{name}/{key}"] = float(leads.mean())
    return metrics


def _key_of(axis: Axis, value: int) -> str:
    """Such as `3.1_a_numbered_list`, in characters that every logger takes."""
    name = axis.values[value].name
    name = name if name in axis.name else axis.name if name == "yes" else f"{axis.name} {name}"
    words = re.findall(r"[A-Za-z0-9]+", name[:LONGEST_NAME])
    return "_".join([f"{axis.number}.{value}", *words])
