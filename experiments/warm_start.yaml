# The warm start and the baselines, on the same base model and prompts as config.yaml.
name: warm_start
run:
  - warm_start
  - gaussian_warm_start
  - kmeans
  - hard_em
  - supervised
  - elbo_sum
  - beta_elbo_sum
  - token_unscaled
  - free_bits
