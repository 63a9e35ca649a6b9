# A pretrained chat model on plain-language prompts, without labels.
name: smollm2
run: [global_token]
prompts:
  file: examples/coding_prompts.jsonl
base:
  model: HuggingFaceTB/SmolLM2-135M-Instruct
sample: {per_prompt: 6, max_new_tokens: 24}
train:
  steps: 32
  batch_size: 8
  posterior_learning_rate: 1e-3
  router_learning_rate: 1e-4
  snapshots: 0
variants:
  global_token: {learning_rate: 5e-4, effective_beta: 0.1}
generate: {draws: 16, snapshot_draws: 1, scored_samples: 24, importance_draws: 4}
compute: {sampling_batch: 64, tokens_per_pass: 700}
