"""An axis of rules as it is reported, with names that say exactly what is counted."""

import numpy as np

from unbraid.axes.axis import Axis, Value
from unbraid.axes.readers.base import Batch
from unbraid.axes.readers.rule import RuleReader, StepRuleReader
from unbraid.axes.rules.rule import term_in_words
from unbraid.axes.rules.typical import typical_line
from unbraid.axes.spans import values_in
from unbraid.axes.views import RESPONSE, SENTENCE


def axis_of(reader: RuleReader | StepRuleReader, batch: Batch, source: str) -> Axis:
    """The axis that the reader defines, with the shares and typical lines of these responses."""
    read, words, (name, names) = reader.read(batch), batch.features.word_counts, names_of(reader)
    given, values = values_in(read), []
    for number, own_name in enumerate(names):
        has, rule = given == number, reader.rule_of(number)
        share = float(has.sum() / max(1, (given >= 0).sum()))
        mean_words = float(np.mean(words[has])) if has.any() else None
        terms = [term_in_words(each) for each in rule.terms] if rule else []
        line = typical_line(rule.terms, batch, has) if rule else []
        values.append(Value(own_name, share, mean_words, terms, rule is None, line))
    unit = SENTENCE if isinstance(reader, StepRuleReader) else RESPONSE
    return Axis(name, values, source, reader=reader, unit=unit)


def names_of(reader: RuleReader | StepRuleReader) -> tuple[str, list[str]]:
    """The name of the axis, and of each of its values."""
    if isinstance(reader, StepRuleReader):
        rule, percent = reader.rule.name, reader.percent
        name = f"{rule}, in over {percent}% of sentences" if percent else rule
        return name, [f"not: {name}", name]
    names = [rule.name for rule in reader.rules]
    absence = "none of these" if len(names) > 1 else f"not: {names[0]}"
    return " / ".join(names), [absence] * reader.has_an_absence + names
