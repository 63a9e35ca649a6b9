# The whole comparison: six families, three seeds, the baselines and a sweep of beta.
name: full
seeds: [0, 1, 2]
run: [warm_start, elbo, beta_elbo, global_scale, token, global_token, token_inverse]
benchmark:
  families: [sum, sort, grid, solve, base, add]
  prompts_per_family: 2400
base:
  steps: 7000
  family_weights: {sort: 4, sum: 1.8, add: 1.4, solve: 1.8, base: 1.5, grid: 0.6}
sample: {per_prompt: 16}
