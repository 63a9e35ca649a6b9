"""Defaults that the command and the Python calls share, in a module that needs no torch."""

MAX_NEW_TOKENS = 256
SAMPLING_BATCH = 64
TOKENS_PER_PASS = 2048
# The most draws for one response: under a guide or an adapter, and from the base model alone. The
# second is enough for a value whose share is 3%.
MOST_DRAWS, MOST_EXACT_DRAWS = 32, 256
MOST_STRENGTH = 1000
ROUTING_DRAWS = 32  # the samples from which exact steering estimates the router's probabilities
DISTILLATION_STEPS = 100
OPENING_TOKENS = 3  # how many of a response's first tokens, or words, count as its opening
# The single group of all prompts when `use_groups` is off. No user's group may have this name.
UNGROUPED = "all"
GUIDE_VARIABLE = "UNBRAID_GUIDE"  # it gives a guided model's folder to vLLM's processes
ONE_DRAW = "one_draw"  # the method, in the tables on steering, that takes a first draw unchecked
