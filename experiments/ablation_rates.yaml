# The same three rates for each of the ablation's objectives, on validation prompts.
name: ablation_rates
run:
  [
    beta_elbo.slow, beta_elbo, beta_elbo.fast,
    global_scale.slow, global_scale, global_scale.fast,
    global_token.slow, global_token, global_token.fast,
  ]
benchmark: {families: [sum, solve]}
base: {model: results/published/full/base}
sampler: transformers
train: {steps: 300, snapshots: 0}
evaluate: {probes: false}
generate: {split: validation, snapshot_draws: 1, scored_samples: 48, importance_draws: 8}
variants:
  beta_elbo.slow: {like: beta_elbo, learning_rate: 1.5e-3}
  beta_elbo.fast: {like: beta_elbo, learning_rate: 6e-3}
  global_scale.slow: {like: global_scale, learning_rate: 1.5e-3}
  global_scale.fast: {like: global_scale, learning_rate: 6e-3}
  global_token.slow: {like: global_token, learning_rate: 1.5e-3}
  global_token.fast: {like: global_token, learning_rate: 6e-3}
