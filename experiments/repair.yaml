# The repaired Gaussian latent, and the warm start with an adapter for each code, on `full`'s model.
name: repair
run: [mixture, warm_start_gates]
seeds: [0, 1, 2]
benchmark:
  families: [sum, sort, grid, solve, base, add]
base: {model: results/published/full/base}
sampler: transformers
train: {snapshots: 0}
generate: {snapshot_draws: 1}
steering: {rivals: false}
variants:
  mixture: {steps: 2000, learning_rate: 2e-3}
  warm_start_gates:
    {like: warm_start, conditioner: adapter_gates, steps: 1200, learning_rate: 2e-3, assigned_share: 0.8}
