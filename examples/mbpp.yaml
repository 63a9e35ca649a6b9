# For `unbraid run --configfile`, on the prompts that examples/mbpp.py writes. Nothing is tuned.
name: mbpp
base: {model: HuggingFaceTB/SmolLM2-135M-Instruct}
prompts: {file: results/mbpp_prompts.jsonl}
sample:
  stop: ["\n```", "\ndef ", "\nclass ", "\nprint", "\nassert", "\nif ", "\n#", "\n\n\n"]

# Four axes of our own, beside those that the search finds.
define:
  iterates: '\bfor \(?\w+(, ?\(?\w+\)?)*\)? in |\n\s*while\b'
  branches: '\n\s*if\b'
  raises: '\braise \w'
  comprehension: '\n[^#\n]*\S for \(?\w+(, ?\(?\w+\)?)*\)? in '

# The syntax tree judges the steering. The head never sees it.
labeller: examples/mbpp.py:constructs
