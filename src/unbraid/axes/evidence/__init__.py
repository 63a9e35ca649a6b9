"""Sources of evidence, which list the words of a response and the facts about it."""
