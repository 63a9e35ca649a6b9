# The ablation's two objectives on a fine-tuned pretrained base, as the authors have, sized for a CPU.
name: pretrained
run: [global_scale, global_token]
prompts: {most_held_out: 48}
benchmark: {families: [sum, grid], prompts_per_family: 600}
base:
  model: HuggingFaceTB/SmolLM2-135M
  fine_tune: true
  steps: 280
  batch_size: 16
  fine_tune_learning_rate: 2e-4
  family_weights: {sum: 1, grid: 1}
sample: {per_prompt: 3, max_new_tokens: 48}
train:
  steps: 160
  batch_size: 16
  learning_rate: 1e-3
  posterior_learning_rate: 1e-3
  latent_learning_rate: 1e-2
  snapshots: 0
evaluate: {probes: false}
generate: {draws: 192, snapshot_draws: 1, scored_samples: 16, importance_draws: 8}
compute: {sampling_batch: 256}
