# Why the published objectives fall short here: one change at a time, towards the authors' set-up.
# experiments/ablation.py adds the run on clean traces, and makes the table and the figure.
name: ablation
seeds: [0, 1, 2]
run:
  [
    global_scale, global_token, global_token.half_uniform,
    global_scale.slow, global_token.slow,
    global_scale.mixture, global_token.mixture,
  ]
run_once:
  [
    elbo, token_inverse, beta_elbo, beta_elbo.low_beta,
    beta_elbo.high_beta, global_scale.high_beta,
    global_scale.long, global_token.long,
    global_scale.wide, global_token.wide,
    global_scale.extra_position, global_token.extra_position,
    global_scale.adamw, global_token.adamw,
    global_token.shares, global_token.entropy,
    global_scale.trust, global_token.trust,
    global_scale.gates, global_token.gates,
  ]
benchmark: {families: [sum, solve]}
base: {model: results/published/full/base}
sampler: transformers
train: {steps: 300, snapshots: 0}
evaluate: {probes: false}
generate: {snapshot_draws: 1, scored_samples: 48, importance_draws: 8}
variants:
  beta_elbo.low_beta: {like: beta_elbo, beta: 0.0004} # global_scale's, on the same scale
  # What responses four times as long would do to the effective beta
  beta_elbo.high_beta: {like: beta_elbo, beta: 0.04}
  global_scale.high_beta: {like: global_scale, beta: 0.04}
  global_scale.long: {like: global_scale, steps: 1200}
  global_token.long: {like: global_token, steps: 1200}
  global_scale.wide: {like: global_scale, latent_dimensions: 64, latent_hidden: 0}
  global_token.wide: {like: global_token, latent_dimensions: 64, latent_hidden: 0}
  global_scale.extra_position: {like: global_scale, conditioner: extra_position}
  global_token.extra_position: {like: global_token, conditioner: extra_position}
  global_scale.adamw: {like: global_scale, optimizer: adamw, learning_rate: 1e-3}
  global_token.adamw: {like: global_token, optimizer: adamw, learning_rate: 1e-3}
  global_scale.slow: {like: global_scale, learning_rate: 1.5e-3}
  global_token.slow: {like: global_token, learning_rate: 1.5e-3}
  global_token.shares: {like: global_token, normalise_weights: shares}
  global_token.entropy: {like: global_token, token_weights: entropy}
  global_token.half_uniform: {like: global_token, alpha: 0.5}
  global_scale.trust: {like: global_scale, trust_base_above: 0.95}
  global_token.trust: {like: global_token, trust_base_above: 0.95}
  global_scale.mixture: {like: global_scale, latent: gaussian_mixture, router_learning_rate: 3e-3}
  global_token.mixture: {like: global_token, latent: gaussian_mixture, router_learning_rate: 3e-3}
  global_scale.gates: {like: global_scale, conditioner: adapter_gates}
  global_token.gates: {like: global_token, conditioner: adapter_gates}
