# A search over the adapters' learning rate: three for each variant, on validation prompts.
name: tuning
generate: {split: validation, draws: 512, snapshot_draws: 1, scored_samples: 96}
train: {steps: 900, batch_size: 32, equal_groups: false, snapshots: 0}
run:
  [
    elbo_1e-3, elbo_3e-3, elbo_6e-3,
    beta_elbo_1e-3, beta_elbo_3e-3, beta_elbo_6e-3,
    global_scale_1e-3, global_scale_3e-3, global_scale_6e-3,
    token_1e-3, token_3e-3, token_6e-3,
    global_token_1e-3, global_token_3e-3, global_token_6e-3,
    token_inverse_1e-3, token_inverse_3e-3, token_inverse_6e-3,
  ]
variants:
  elbo_1e-3: &elbo
    {beta: 1, learning_rate: 1e-3}
  elbo_3e-3: {<<: *elbo, learning_rate: 3e-3}
  elbo_6e-3: {<<: *elbo, learning_rate: 6e-3}
  beta_elbo_1e-3: &beta_elbo
    {beta: 0.01, learning_rate: 1e-3}
  beta_elbo_3e-3: {<<: *beta_elbo, learning_rate: 3e-3}
  beta_elbo_6e-3: {<<: *beta_elbo, learning_rate: 6e-3}
  global_scale_1e-3: &global_scale
    {global_scale: true, learning_rate: 1e-3}
  global_scale_3e-3: {<<: *global_scale, learning_rate: 3e-3}
  global_scale_6e-3: {<<: *global_scale, learning_rate: 6e-3}
  token_1e-3: &token
    {global_scale: true, token_weights: surprisal, learning_rate: 1e-3}
  token_3e-3: {<<: *token, learning_rate: 3e-3}
  token_6e-3: {<<: *token, learning_rate: 6e-3}
  global_token_1e-3: &global_token
    {global_scale: true, token_weights: surprisal, alpha: 0.05, learning_rate: 1e-3}
  global_token_3e-3: {<<: *global_token, learning_rate: 3e-3}
  global_token_6e-3: {<<: *global_token, learning_rate: 6e-3}
  token_inverse_1e-3: &token_inverse
    {global_scale: true, token_weights: inverse, learning_rate: 1e-3}
  token_inverse_3e-3: {<<: *token_inverse, learning_rate: 3e-3}
  token_inverse_6e-3: {<<: *token_inverse, learning_rate: 6e-3}
