"""Defaults that the command and the Python calls share. The command must not wait for torch."""

MAX_NEW_TOKENS = 256
SAMPLING_BATCH = 64
MOST_DRAWS = 32  # of exact steering, for one response
DISTILLATION_STEPS = 100
