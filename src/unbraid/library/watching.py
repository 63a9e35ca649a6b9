"""Follows a training run: saves each step's rollouts, reads them, and looks for unusual ones."""

import gzip
import json
import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from unbraid.analysis.changes.rollouts import traits_of
from unbraid.analysis.estimates import advantages_within
from unbraid.analysis.unusual.listing import list_unusual
from unbraid.analysis.unusual.new_groups import ERROR_RATE
from unbraid.axes.axes import PUBLISHED, Axes
from unbraid.axes.axis import MEASURE, Axis
from unbraid.axes.readers.base import Batch
from unbraid.defaults import UNGROUPED
from unbraid.errors import UserError
from unbraid.library.applying import for_text_alone
from unbraid.library.discovering import Options, discover_in_folder
from unbraid.library.discovery import Discovery
from unbraid.library.run_folder import Request
from unbraid.reading.levels import read_levels
from unbraid.reading.memory_tables import TableInMemory, for_json
from unbraid.reading.prompts import identity_of
from unbraid.reading.response_frames import searched_frames
from unbraid.reading.responses import ResponseTable
from unbraid.reading.stored_responses import store_responses
from unbraid.report.accuracy import in_brief
from unbraid.report.unusual import described
from unbraid.storage.atomic import atomically
from unbraid.storage.frames import Table
from unbraid.storage.tables import Row

logger = logging.getLogger(__name__)
ROLLOUTS, FOUND = "rollouts", "found"  # in the watch's folder
UNDONE = ".undone"  # among the rollouts: those of steps that a resumed run takes again
# A look for unusual responses reads a bounded number of steps, and of each step's rollouts.
STEPS_BETWEEN_LOOKS, LATEST_READ, EARLIER_READ, ROLLOUTS_READ = 10, 20, 40, 256
LONGEST_NAME = 40  # characters, in a metric's key
Group = Sequence[Row]  # its rows have a `prompt` and a `response`, each a text or messages


class Watch:
    """Follows any trainer. Without `axes`, it fits its own once `fit_after` steps are done."""

    def __init__(self, folder: Path, axes: Axes | None, fit_after: int) -> None:
        if axes and len(axes.groups) > 1:
            raise UserError(
                f"These axes are for the groups {list(axes.groups)}, and a trainer's prompts have "
                "none. Find axes in a table without the column `group`."
            )
        self.folder, self._given, self._fit_after = folder, axes and for_text_alone(axes), fit_after

    def begin(self, step: int) -> None:
        """Start after `step`. Rollouts that an earlier run left beyond that step are set aside."""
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
        self._next_look, self._logged = step + STEPS_BETWEEN_LOOKS, set[str]()
        for axis in self._axes.of(UNGROUPED) if self._axes else ():
            if accuracy := in_brief(axis):
                logger.warning("Axis %d is %s%s.", axis.number, axis.name, accuracy)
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
        metrics = metrics_of(self._axes, rows) if self._axes else {}
        if step >= self._next_look:
            self._next_look = step + STEPS_BETWEEN_LOOKS
            metrics["unusual/new_groups"] = self._log_new_groups(step)
        return metrics

    def _log_new_groups(self, step: int) -> int:
        """Log each group of unusual responses that has appeared, once. Return how many are new."""
        rows = _rollouts_to_list(sorted(self._file_of(step).parent.glob("step_*")))
        responses = _stored(rows)
        columns = list(map(json.loads, responses.frame(["columns"])["columns"]))
        if len({each["step"] for each in columns}) < 2:
            return 0
        rewards = np.array([sum(filter(None, each["rewards"].values())) for each in columns], float)
        # Each look is one more chance of a false alarm, so later looks are stricter.
        error_rate = ERROR_RATE / max(1, step // STEPS_BETWEEN_LOOKS)
        listing = list_unusual(
            responses, rewards, read_levels(responses, ["step"]), None, error_rate
        )
        ids, count = responses.frame(["sample_id"])["sample_id"], 0
        for group in listing.new_groups:
            members = set(ids.gather(listing.entries.filter(unusual_group=group["group"])["row"]))
            if members.isdisjoint(self._logged):
                logger.warning("At step %d: %s", step, described(group))
                count += 1
            self._logged |= members
        return count

    def _file_of(self, step: int) -> Path:
        return self.folder / ROLLOUTS / f"step_{step:08}.jsonl.gz"

    def _fit(self) -> None:
        settings = [("compare.by", ["step"]), ("verifier.scores", ["rewards"])]
        sources = {"responses": self.folder / ROLLOUTS}
        request = Request(self.folder / FOUND, False, sources, (), settings, overwrites=True)
        try:
            published = discover_in_folder(request, Options())
        except UserError as error:
            logger.warning("No axes yet; the next try is at step %d. %s", self._next_fit, error)
            return
        assert published
        logger.warning("%s\nThe report is %s", Discovery(published), published.report)
        self._take(Axes.of_folder(request.folder))

    def _take(self, axes: Axes) -> None:
        """Adopt the axes, unless they measure only the length and the layout."""
        if any(axis.source != MEASURE for group in axes.groups.values() for axis in group.axes):
            self._axes = axes


def _rollouts_to_list(files: Sequence[Path]) -> list[Row]:
    """Read the latest steps' files, and some that are spread evenly over the earlier steps."""
    earlier, latest = files[:-LATEST_READ], files[-LATEST_READ:]
    chosen = [*earlier[:: len(earlier) // EARLIER_READ + 1], *latest]
    lines = (gzip.decompress(file.read_bytes()).splitlines()[:ROLLOUTS_READ] for file in chosen)
    return [json.loads(line) for each in lines for line in each]


def _stored(rows: Sequence[Row]) -> Table:
    return store_responses(ResponseTable(TableInMemory(rows), None, None, []), None, None)


def metrics_of(axes: Axes, rows: Sequence[Row]) -> dict[str, float]:
    """Return the share of each value among the rows, and any advantages that can be measured."""
    (group,) = axes.groups.values()
    frame = pl.concat(searched_frames(_stored(rows), False, ["columns"]))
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
    """Return a metric's key, such as `3.1_a_numbered_list`, in characters that any logger takes."""
    name = axis.values[value].name
    name = name if name in axis.name else axis.name if name == "yes" else f"{axis.name} {name}"
    words = re.findall(r"[A-Za-z0-9]+", name[:LONGEST_NAME])
    return "_".join([f"{axis.number}.{value}", *words])


def as_rows(step: int, groups: Sequence[Group], before: Group | None) -> Iterator[Row]:
    """Yield one step's rollouts as rows of a table, in which one prompt text means one group.

    A trainer compares the rollouts that stand together in its batch, but a table's responses are
    compared where their prompts have the same text. So if a group's text does not tell it from
    other groups, its step and position are appended. `before`, the last group of the previous step,
    reveals a prompt that never changes when each step has only one group.
    """
    uses = Counter(_text_of(each[0]["prompt"]) for each in filter(None, [before, *groups]))
    for number, group in enumerate(groups, 1):
        prompt = group[0]["prompt"]
        text = _text_of(prompt)
        tells_the_group = (
            uses[text] == 1
            and _is_a_question_in_words(prompt)
            and all(row["prompt"] == prompt for row in group)
        )
        for row in group:
            own = (
                {"step": step} | row | {key: _in_words(row[key]) for key in ("prompt", "response")}
            )
            marked = f"{text}\n\n(step {step}, group {number})".lstrip()
            yield own if tells_the_group else own | {"prompt": marked, "asked": own["prompt"]}


def _is_a_question_in_words(prompt: Any) -> bool:
    """Whether a table's reader would keep all of this prompt. It drops a prefill, for example."""
    if not isinstance(prompt, list) or not prompt:
        return bool(_text_of(prompt))
    contents = (turn.get("content") for turn in prompt)
    parts = (part for each in contents if isinstance(each, list) for part in each)
    return (
        all(part.get("type") == "text" for part in parts)
        and prompt[-1]["role"] in ("user", "tool")
        and bool(_in_words(prompt)[-1]["content"].strip())
    )


def _text_of(prompt: Any) -> str:
    if isinstance(prompt, list):
        turns = (each for each in _in_words(prompt) if each["content"].strip())
        prompt = "\n\n".join(f"{turn['role']}: {turn['content']}" for turn in turns)
    return identity_of(prompt or "")


def _in_words(value: Any) -> Any:
    """Return messages with their contents as plain text, and with `[image]` for an image."""
    if not isinstance(value, list):
        return value
    return [turn | {"content": _joined(turn.get("content") or "")} for turn in value]


def _joined(content: Any) -> str:
    if not isinstance(content, list):
        return str(content)
    return "\n".join(
        e["text"] if e.get("type") == "text" else f"[{e.get('type')}]" for e in content
    )
