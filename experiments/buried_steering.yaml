# Steering buried.yaml's axes. Its base model is fitted further, since an invalid response is a miss.
name: buried_steering
run: [product]
seeds: [0, 1, 2]
benchmark:
  families: [sum, grid, verify]
  prompts_per_family: 1200
  separators: [";", "|"]
  buried: true
base:
  model: results/buried/base
  fine_tune: true
  steps: 1800
  finishing_share: 0.3
  batch_size: 48
  fine_tune_learning_rate: 1.5e-3
  family_weights: {sum: 2.4, grid: 0.3, verify: 1.3}
sampler: transformers
sample: {max_new_tokens: 96}
train: {steps: 900, learning_rate: 2e-3, snapshots: 0}
generate: {draws: 256, snapshot_draws: 1}
steering: {rivals: true, repeats: 4}
