# Every stage on all six families, in a few minutes. Too small to learn anything from.
name: smoke
run: [elbo, global_token, warm_start]
benchmark:
  families: [sum, sort, grid, solve, base, add]
  prompts_per_family: 40
  sizes:
    sum: {largest: 2}
    sort: {digits: 4}
    grid: {largest: 5, most_moves: 2}
    solve: {largest: 3}
    base: {largest: 23}
base: {layers: 2, steps: 600, batch_size: 32, family_weights: {sort: 1, sum: 1}}
sample: {per_prompt: 8}
assign: {most_codes: 3, restarts: 2}
train: {steps: 30, batch_size: 16, snapshots: 2}
generate: {draws: 32, snapshot_draws: 16, scored_samples: 16, importance_draws: 4}
evaluate: {bootstrap: 200}
