"""Sources of evidence, which say what a response has in it."""
