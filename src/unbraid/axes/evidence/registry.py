"""The sources of evidence, by the type under which each is stored. The search uses them all."""

# Words come first: a response's length and opening are taken from them.
EVIDENCE = {
    "words": "unbraid.axes.evidence.words:Words",
}
