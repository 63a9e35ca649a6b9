"""The built-in sources of evidence, and how any source is stored with the axes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from unbraid.axes.evidence.base import Evidence, Feature, Source
from unbraid.axes.stored_types import as_stored, from_stored, type_name
from unbraid.errors import UserError
from unbraid.storage.tables import Row

# The search uses each of these sources of facts that suits a table, beside the table's phrases.
FACT_SOURCES = {
    "code_facts": "unbraid.axes.evidence.code_facts:CodeFacts",
    "agent_facts": "unbraid.axes.evidence.agent_facts:AgentFacts",
}
# Every vocabulary has words. The other three serve only the readers that earlier releases stored.
BUILT_IN = FACT_SOURCES | {
    "words": "unbraid.axes.evidence.words:Words",
    "frames": "unbraid.axes.earlier.evidence:Frames",
    "code": "unbraid.axes.earlier.evidence:Code",
    "tool_calls": "unbraid.axes.earlier.evidence:ToolCalls",
}
# A user's own source is stored as this prefix and its class's name, since a folder holds no code.
OWN = "own "


@dataclass(frozen=True)
class MissingEvidence(Evidence):
    """Stands in for a user's own source in loaded axes, until the user gives that source again."""

    class_name: str

    def features(self, row: Row) -> Sequence[Feature]:
        raise UserError(
            f"These axes use your evidence {self.class_name}, and saved axes hold no code. "
            f"Give it again in Python: evidence=[{self.class_name}()]."
        )


def built_in_fact_sources() -> list[Evidence]:
    return [resolve_name(path)() for path in FACT_SOURCES.values()]


def name_of_evidence(source: Source) -> str:
    """Return the name under which a source is stored, and by which rules refer to its facts."""
    if isinstance(source, MissingEvidence):
        return OWN + source.class_name
    return type_name(BUILT_IN, source) or OWN + type(source).__name__


def stored_evidence(source: Source) -> Row:
    name = name_of_evidence(source)
    return {"type": name} if name.startswith(OWN) else as_stored(BUILT_IN, source)


def loaded_evidence(stored: Mapping[str, Any]) -> Any:
    if stored["type"].startswith(OWN):
        return MissingEvidence(stored["type"].removeprefix(OWN))
    return from_stored(BUILT_IN, stored)


def checked_evidence(evidence: Evidence | Sequence[Evidence] | None) -> list[Evidence]:
    """Return the user's own sources as a list. Refuse any that could not be used or stored."""
    sources = list(evidence) if isinstance(evidence, list | tuple) else [evidence] * bool(evidence)
    checked = [source for source in sources if isinstance(source, Evidence)]
    if len(checked) < len(sources):
        raise UserError(
            "evidence= takes objects of a subclass of unbraid.Evidence, as in [Mine()]."
        )
    if len(set(map(name_of_evidence, checked))) < len(checked):
        raise UserError("evidence= has two objects of one class. Give each a class of its own.")
    return checked
