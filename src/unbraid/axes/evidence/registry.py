"""The sources of evidence, by the type under which each is stored. All that suit are searched."""

# Words come first: a response's length and opening are taken from them.
EVIDENCE = {
    "words": "unbraid.axes.evidence.words:Words",
    "frames": "unbraid.axes.evidence.frames:Frames",
    "code": "unbraid.axes.evidence.code:Code",
    "tool_calls": "unbraid.axes.evidence.tool_calls:ToolCalls",
}
