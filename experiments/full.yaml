# The whole comparison: six families, three seeds, the baselines and a sweep of beta.
name: full
seeds: [0, 1, 2]
run: [warm_start, elbo, beta_elbo, global_scale, token, global_token, token_inverse, hard_em]
run_once:
  - gaussian_warm_start
  - kmeans
  - supervised
  - elbo_sum
  - beta_elbo_sum
  - token_unscaled
  - free_bits
  - global_scale_beta_0.1
  - global_scale_beta_1
  - global_scale_long
benchmark:
  families: [sum, sort, grid, solve, base, add]
base:
  steps: 7000
  family_weights: {sort: 4, sum: 1.8, add: 1.4, solve: 1.8, base: 1.5, grid: 0.6}
train: {steps: 600}
variants:
  warm_start: {steps: 1000, learning_rate: 2e-3} # and so the variants that are like it
  gaussian_warm_start: {steps: 600, learning_rate: 3e-3} # as the other Gaussians
  global_scale_beta_0.1: {like: global_scale, beta: 0.1}
  global_scale_beta_1: {like: global_scale, beta: 1}
  global_scale_long: {like: global_scale, steps: 3600}
