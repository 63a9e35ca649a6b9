# As `repair`, with a posterior that reads tokens in place of hidden states.
name: repair_text
run: [mixture]
seeds: [0, 1, 2]
benchmark:
  families: [sum, sort, grid, solve, base, add]
base: {model: results/published/full/base}
sampler: transformers
train: {snapshots: 0}
generate: {snapshot_draws: 1}
variants:
  mixture: {latent: text_mixture, steps: 3000, learning_rate: 2e-3}
