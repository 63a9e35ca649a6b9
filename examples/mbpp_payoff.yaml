# The samples of mbpp.yaml, steered by whether a function iterates, and whether that pays.
# Its verifier runs the model's code.
name: mbpp_payoff
run: [product]
labeller: examples/mbpp.py:constructs
verifier: {function: "examples/mbpp.py:passes", seconds: 2}
prompts: {file: results/mbpp_prompts.jsonl, validation_share: 0.05}
base: {model: HuggingFaceTB/SmolLM2-135M-Instruct}
sample:
  per_prompt: 8
  max_new_tokens: 160
  stop: ["\n```", "\ndef ", "\nclass ", "\nprint", "\nassert", "\nif ", "\n#", "\n\n\n"]
discover: {use_model: false}
axes: {default: {25: {style: [iterating, direct]}}}
train:
  axes: [style]
  open_share: 0
  guided_share: 1
  lora_rank: 8
  lora_alpha: 16
  learning_rate: 6e-4
  latent_learning_rate: 1e-2
  steps: 180
  batch_size: 8
  samples_together: 4
  snapshots: 0
generate: {draws: 16, snapshot_draws: 1, scored_samples: 256}
steering: {repeats: 2, vector_depths: [0.5]}
evaluate: {probes: false}
compute: {sampling_batch: 256}
