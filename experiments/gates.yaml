# The warm start with a generator that hears its code at every position, on the published base model.
name: gates
run: [warm_start]
seeds: [0, 1, 2]
benchmark:
  families: [sum, sort, grid, solve, base, add]
base: {model: results/published/full/base}
sampler: transformers
train: {snapshots: 0}
generate: {snapshot_draws: 1}
variants:
  warm_start: {conditioner: adapter_gates, steps: 2000, learning_rate: 2e-3}
