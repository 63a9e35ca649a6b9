# Whole Python functions from a small model, steered by one axis. examples/mbpp.py writes the
# prompts. With `run: []` it only finds the axes.
name: mbpp
run: [product]
labeller: examples/mbpp.py:constructs
prompts: {file: results/mbpp_prompts.jsonl, validation_share: 0.05}
base: {model: HuggingFaceTB/SmolLM2-135M-Instruct}
sample:
  per_prompt: 8
  max_new_tokens: 160
  stop: ["\n```", "\ndef ", "\nclass ", "\nprint", "\nassert", "\nif ", "\n#", "\n\n\n"]
discover: {use_model: false}
axes: {default: {1: {errors: [no exceptions, raise ValueError]}}}
train:
  axes: [errors]
  open_share: 0
  guided_share: 1
  guide_strength: 2
  most_repeats: 12
  lora_rank: 8
  lora_alpha: 16
  learning_rate: 8e-4
  latent_learning_rate: 1e-2
  steps: 140
  batch_size: 8
  snapshots: 0
generate: {draws: 16, snapshot_draws: 1, scored_samples: 256}
steering: {repeats: 2, vector_depths: [0.5]}
evaluate: {probes: false}
compute: {sampling_batch: 256}
