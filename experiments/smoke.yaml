# Every stage on all six families, in about two minutes. Too small to learn anything from.
name: smoke
run: [elbo, global_token]
benchmark:
  families: [sum, sort, grid, solve, base, add]
  prompts_per_family: 40
base: {layers: 2, steps: 400, batch_size: 32, family_weights: {sort: 1, sum: 1, grid: 4}}
sample: {per_prompt: 4}
train: {steps: 30, batch_size: 16, snapshots: 2}
generate: {draws: 32, snapshot_draws: 16, scored_samples: 16, importance_draws: 4}
evaluate: {bootstrap: 200}
