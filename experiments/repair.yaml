# The Gaussian latent from a random start, repaired, on the published base model.
name: repair
run: [mixture, mixture_token]
seeds: [0, 1, 2]
benchmark:
  families: [sum, sort, grid, solve, base, add]
base: {model: results/published/full/base}
sampler: transformers
train: {snapshots: 0}
generate: {snapshot_draws: 1}
variants:
  mixture: {steps: 3000}
  mixture_token: {like: mixture, token_weights: surprisal, alpha: 0.05} # as in global_token
