"""The warm start: a first assignment of responses to codes, read off the frozen model."""
