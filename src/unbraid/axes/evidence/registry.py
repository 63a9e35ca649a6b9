"""The sources of evidence, by the type under which each is stored."""

from collections import ChainMap

# The sources of facts. The search uses each one that suits a table, beside the table's phrases.
EVIDENCE = {
    "code_facts": "unbraid.axes.evidence.code_facts:CodeFacts",
    "agent_facts": "unbraid.axes.evidence.agent_facts:AgentFacts",
}
# Every vocabulary has words. The other three serve only the readers that earlier releases stored.
STORED_EVIDENCE = ChainMap(
    EVIDENCE,
    {
        "words": "unbraid.axes.evidence.words:Words",
        "frames": "unbraid.axes.earlier.evidence:Frames",
        "code": "unbraid.axes.earlier.evidence:Code",
        "tool_calls": "unbraid.axes.earlier.evidence:ToolCalls",
    },
)
