# Whole Python functions from a small model. experiments/mbpp.py writes the prompts.
name: mbpp
run: []
labeller: experiments/mbpp.py:constructs
verifier: {function: "experiments/mbpp.py:passes", seconds: 2}
prompts: {file: results/mbpp_prompts.jsonl, validation_share: 0.05}
base: {model: HuggingFaceTB/SmolLM2-135M-Instruct}
sample:
  per_prompt: 8
  max_new_tokens: 160
  stop: ["\n```", "\ndef ", "\nclass ", "\nprint", "\nassert", "\nif ", "\n#", "\n\n\n"]
discover: {rivals: true}
compute: {sampling_batch: 256}
