"""Has a name written for each axis, and tests it on responses that the writer did not see."""

import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

from unbraid.axes.axes import Axes
from unbraid.axes.written_names import questions
from unbraid.axes.written_names.examples import ExampleChooser, Examples
from unbraid.axes.written_names.server import Replies, Server
from unbraid.axes.written_names.stored import Written, key_of, open_to_naming
from unbraid.errors import UserError

logger = logging.getLogger(__name__)
FEWEST_TESTS = 5  # pairs; a score from fewer would say nothing


def write_names(
    fitted: Axes,
    chooser: ExampleChooser,
    server: Server,
    config: Mapping[str, Any],
    folder: Path | None,
) -> Iterator[tuple[str, Written]]:
    """Yield each axis's key and its written name. `folder` caches the server's replies.

    Every value but an absence is named against the others. An axis with several such values gets
    all their names, in order, and the mean of their scores.
    """
    replies, were_usable = Replies(server, config["written_names"], folder), []
    logger.info(
        "Excerpts of responses go to %s, for %s to name the axes.", server.url, server.model
    )
    for group, axis in open_to_naming(fitted, config["axes"]):
        own_group = group if len(fitted.groups) > 1 else None
        label = f"Axis {axis.number}" + (f" of {group!r}" if own_group else "")
        values = [number for number, value in enumerate(axis.values) if not value.is_absence]
        examples = [chooser.examples(own_group, axis, value) for value in values]
        if not all(each.shown and len(each.held_out) >= FEWEST_TESTS for each in examples):
            logger.warning("%s gets no written name: too few prompts have it for a test.", label)
            continue
        tested = [result for each in examples if (result := _tested_name(each, replies))]
        were_usable.append(len(tested) == len(examples))
        if not were_usable[-1]:
            logger.warning("%s gets no written name: the replies were not usable.", label)
            continue
        names, scores = zip(*tested, strict=True)
        written = Written(" / ".join(names), fmean(scores), server.model)
        logger.info("%s: %s (score %.2f; chance is 0.5)", label, written.name, written.score)
        yield key_of(group, axis), written
    if were_usable and not any(were_usable):
        raise UserError(
            f"{server.model} gave no name, or no yes or no. Take a stronger chat model. "
            "For one that reasons first, raise written_names.most_tokens."
        )


def _tested_name(examples: Examples, replies: Replies) -> tuple[str, float] | None:
    """Return a name and its balanced accuracy. A reply other than yes or no counts as wrong."""
    question = questions.question_for_a_name(examples.shown, examples.unit)
    if not (name := questions.name_in(replies.ask([question])[0])):
        replies.forget([question])
        return None
    texts = [text for pair in examples.held_out for text in pair]
    asked = [questions.question_for_a_verdict(name, text, examples.unit) for text in texts]
    verdicts = list(map(questions.verdict_in, replies.ask(asked)))
    if verdicts.count(None) > len(verdicts) / 2:
        replies.forget([question, *asked])
        return None
    truths = [True, False] * len(examples.held_out)
    return name, fmean(verdict == truth for verdict, truth in zip(verdicts, truths, strict=True))
