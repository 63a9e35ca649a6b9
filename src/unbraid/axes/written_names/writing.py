"""Has a name written for each axis, and tests it on responses that the writer did not see."""

import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

from unbraid.axes.axes import Axes
from unbraid.axes.server import Client, Server, question_for_a_verdict
from unbraid.axes.written_names import questions
from unbraid.axes.written_names.examples import ExampleChooser, Examples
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
    asked = []
    for group, axis in open_to_naming(fitted, config["axes"]):
        own_group = group if len(fitted.groups) > 1 else None
        label = f"Axis {axis.number}" + (f" of {group!r}" if own_group else "")
        values = [number for number, value in enumerate(axis.values) if not value.is_absence]
        examples = [chooser.examples(own_group, axis, value) for value in values]
        if all(each.shown and len(each.held_out) >= FEWEST_TESTS for each in examples):
            asked.append((group, axis, label, examples))
        else:
            logger.warning("%s gets no written name: too few prompts have it for a test.", label)
    every = [each for *_, examples in asked for each in examples]
    requests = sum(1 + 2 * len(each.held_out) for each in every)
    characters = sum(len(a + b) for each in every for a, b in each.shown + each.held_out)
    characters += requests * len(question_for_a_verdict("", "", "").text)
    logger.warning("%s", server.cost("excerpts of responses", requests, characters))

    client, were_usable = Client(server, config["server"], folder), []
    for group, axis, label, examples in asked:
        tested = [result for each in examples if (result := _tested_name(each, client))]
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
            "For one that reasons first, raise server.most_tokens."
        )


def _tested_name(examples: Examples, client: Client) -> tuple[str, float] | None:
    """Return a name and its balanced accuracy, among the replies that say yes or no."""
    (answer,) = client.ask([questions.question_for_a_name(examples.shown, examples.unit)])
    if not (name := questions.name_in(answer or "")):
        return None
    accuracies = []
    for truth, texts in zip(("yes", "no"), zip(*examples.held_out, strict=True), strict=True):
        verdicts = client.ask([question_for_a_verdict(name, e, examples.unit) for e in texts])
        are_right = [verdict == truth for verdict in verdicts if verdict]
        if len(are_right) < len(texts) / 2:
            return None
        accuracies.append(fmean(are_right))
    return name, fmean(accuracies)
