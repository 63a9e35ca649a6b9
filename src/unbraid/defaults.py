"""Defaults that the command and the Python calls share. The command must not wait for torch."""

MAX_NEW_TOKENS = 256
SAMPLING_BATCH = 64
MOST_DRAWS = 256  # of exact steering, for one response. A value of 3% all but always comes.
ROUTING_DRAWS = 32  # from which it estimates a router
DISTILLATION_STEPS = 100
OPENING_TOKENS = 3  # how many of a response's first tokens, or words, count as its opening
