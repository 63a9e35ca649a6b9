# The warm start without the families' names, on the published base model.
name: unnamed
run: [warm_start]
seeds: [0, 1, 2]
use_groups: false
benchmark:
  families: [sum, sort, grid, solve, base, add]
base: {model: results/published/full/base}
sampler: transformers
assign: {most_prompts: 5000}
train: {snapshots: 0}
generate: {snapshot_draws: 1}
variants:
  warm_start: {conditioner: adapter_gates, steps: 2000, learning_rate: 2e-3, most_repeats: 4}
