"""Defaults that the command and the Python calls share, in a module that needs no torch."""

MAX_NEW_TOKENS = 256
SAMPLING_BATCH = 64
MOST_DRAWS = 256  # exact steering's limit for one response, which is enough for a share of 3%
ROUTING_DRAWS = 32  # the samples from which exact steering estimates the router's probabilities
DISTILLATION_STEPS = 100
OPENING_TOKENS = 3  # how many of a response's first tokens, or words, count as its opening
