name: tuning
seed: 0
seeds: [0]
run: [elbo_1e-3, elbo_3e-3, elbo_6e-3, beta_elbo_1e-3, beta_elbo_3e-3, beta_elbo_6e-3,
  global_scale_1e-3, global_scale_3e-3, global_scale_6e-3, token_1e-3, token_3e-3,
  token_6e-3, global_token_1e-3, global_token_3e-3, global_token_6e-3, token_inverse_1e-3,
  token_inverse_3e-3, token_inverse_6e-3]
prompts: {file: null, validation_share: 0.1, test_share: 0.2, most_held_out: 200}
benchmark:
  families: [sort, grid, sum]
  prompts_per_family: 1600
  sizes:
    sum: {numbers: 4, largest: 9}
    sort: {digits: 5}
    grid: {largest: 9, fewest_moves: 2, most_moves: 4}
    solve: {largest: 9}
    base: {smallest: 16, largest: 255}
    add: {digits: 2}
base:
  model: null
  revision: null
  fine_tune: false
  layers: 4
  width: 64
  heads: 4
  steps: 3000
  batch_size: 64
  learning_rate: 0.006
  fine_tune_learning_rate: 0.0001
  family_weights: {sort: 4.0, sum: 1.5}
sampler: auto
sample: {per_prompt: 8, max_new_tokens: 64}
train: {global_scale: false, token_weights: uniform, alpha: 0.0, gamma: 0.25, normalise_weights: base_loss,
  beta: 0.01, beta_ramp: 1.0, latent_dimensions: 8, lora_rank: 16, lora_alpha: 32,
  steps: 900, batch_size: 32, optimizer: muon, learning_rate: 0.004, router_learning_rate: 0.0005,
  posterior_learning_rate: 0.003, latent_learning_rate: 0.03, snapshots: 0}
variants:
  elbo_1e-3: {global_scale: false, token_weights: uniform, alpha: 0.0, gamma: 0.25,
    normalise_weights: base_loss, beta: 1.0, beta_ramp: 1.0, latent_dimensions: 8,
    lora_rank: 16, lora_alpha: 32, steps: 900, batch_size: 32, optimizer: muon, learning_rate: 0.001,
    router_learning_rate: 0.0005, posterior_learning_rate: 0.003, latent_learning_rate: 0.03,
    snapshots: 0}
  elbo_3e-3: {global_scale: false, token_weights: uniform, alpha: 0.0, gamma: 0.25,
    normalise_weights: base_loss, beta: 1.0, beta_ramp: 1.0, latent_dimensions: 8,
    lora_rank: 16, lora_alpha: 32, steps: 900, batch_size: 32, optimizer: muon, learning_rate: 0.003,
    router_learning_rate: 0.0005, posterior_learning_rate: 0.003, latent_learning_rate: 0.03,
    snapshots: 0}
  elbo_6e-3: {global_scale: false, token_weights: uniform, alpha: 0.0, gamma: 0.25,
    normalise_weights: base_loss, beta: 1.0, beta_ramp: 1.0, latent_dimensions: 8,
    lora_rank: 16, lora_alpha: 32, steps: 900, batch_size: 32, optimizer: muon, learning_rate: 0.006,
    router_learning_rate: 0.0005, posterior_learning_rate: 0.003, latent_learning_rate: 0.03,
    snapshots: 0}
  beta_elbo_1e-3: {global_scale: false, token_weights: uniform, alpha: 0.0, gamma: 0.25,
    normalise_weights: base_loss, beta: 0.01, beta_ramp: 1.0, latent_dimensions: 8,
    lora_rank: 16, lora_alpha: 32, steps: 900, batch_size: 32, optimizer: muon, learning_rate: 0.001,
    router_learning_rate: 0.0005, posterior_learning_rate: 0.003, latent_learning_rate: 0.03,
    snapshots: 0}
  beta_elbo_3e-3: {global_scale: false, token_weights: uniform, alpha: 0.0, gamma: 0.25,
    normalise_weights: base_loss, beta: 0.01, beta_ramp: 1.0, latent_dimensions: 8,
    lora_rank: 16, lora_alpha: 32, steps: 900, batch_size: 32, optimizer: muon, learning_rate: 0.003,
    router_learning_rate: 0.0005, posterior_learning_rate: 0.003, latent_learning_rate: 0.03,
    snapshots: 0}
  beta_elbo_6e-3: {global_scale: false, token_weights: uniform, alpha: 0.0, gamma: 0.25,
    normalise_weights: base_loss, beta: 0.01, beta_ramp: 1.0, latent_dimensions: 8,
    lora_rank: 16, lora_alpha: 32, steps: 900, batch_size: 32, optimizer: muon, learning_rate: 0.006,
    router_learning_rate: 0.0005, posterior_learning_rate: 0.003, latent_learning_rate: 0.03,
    snapshots: 0}
  global_scale_1e-3: {global_scale: true, token_weights: uniform, alpha: 0.0, gamma: 0.25,
    normalise_weights: base_loss, beta: 0.01, beta_ramp: 1.0, latent_dimensions: 8,
    lora_rank: 16, lora_alpha: 32, steps: 900, batch_size: 32, optimizer: muon, learning_rate: 0.001,
    router_learning_rate: 0.0005, posterior_learning_rate: 0.003, latent_learning_rate: 0.03,
    snapshots: 0}
  global_scale_3e-3: {global_scale: true, token_weights: uniform, alpha: 0.0, gamma: 0.25,
    normalise_weights: base_loss, beta: 0.01, beta_ramp: 1.0, latent_dimensions: 8,
    lora_rank: 16, lora_alpha: 32, steps: 900, batch_size: 32, optimizer: muon, learning_rate: 0.003,
    router_learning_rate: 0.0005, posterior_learning_rate: 0.003, latent_learning_rate: 0.03,
    snapshots: 0}
  global_scale_6e-3: {global_scale: true, token_weights: uniform, alpha: 0.0, gamma: 0.25,
    normalise_weights: base_loss, beta: 0.01, beta_ramp: 1.0, latent_dimensions: 8,
    lora_rank: 16, lora_alpha: 32, steps: 900, batch_size: 32, optimizer: muon, learning_rate: 0.006,
    router_learning_rate: 0.0005, posterior_learning_rate: 0.003, latent_learning_rate: 0.03,
    snapshots: 0}
  token_1e-3: {global_scale: true, token_weights: surprisal, alpha: 0.0, gamma: 0.25,
    normalise_weights: base_loss, beta: 0.01, beta_ramp: 1.0, latent_dimensions: 8,
    lora_rank: 16, lora_alpha: 32, steps: 900, batch_size: 32, optimizer: muon, learning_rate: 0.001,
    router_learning_rate: 0.0005, posterior_learning_rate: 0.003, latent_learning_rate: 0.03,
    snapshots: 0}
  token_3e-3: {global_scale: true, token_weights: surprisal, alpha: 0.0, gamma: 0.25,
    normalise_weights: base_loss, beta: 0.01, beta_ramp: 1.0, latent_dimensions: 8,
    lora_rank: 16, lora_alpha: 32, steps: 900, batch_size: 32, optimizer: muon, learning_rate: 0.003,
    router_learning_rate: 0.0005, posterior_learning_rate: 0.003, latent_learning_rate: 0.03,
    snapshots: 0}
  token_6e-3: {global_scale: true, token_weights: surprisal, alpha: 0.0, gamma: 0.25,
    normalise_weights: base_loss, beta: 0.01, beta_ramp: 1.0, latent_dimensions: 8,
    lora_rank: 16, lora_alpha: 32, steps: 900, batch_size: 32, optimizer: muon, learning_rate: 0.006,
    router_learning_rate: 0.0005, posterior_learning_rate: 0.003, latent_learning_rate: 0.03,
    snapshots: 0}
  global_token_1e-3: {global_scale: true, token_weights: surprisal, alpha: 0.05, gamma: 0.25,
    normalise_weights: base_loss, beta: 0.01, beta_ramp: 1.0, latent_dimensions: 8,
    lora_rank: 16, lora_alpha: 32, steps: 900, batch_size: 32, optimizer: muon, learning_rate: 0.001,
    router_learning_rate: 0.0005, posterior_learning_rate: 0.003, latent_learning_rate: 0.03,
    snapshots: 0}
  global_token_3e-3: {global_scale: true, token_weights: surprisal, alpha: 0.05, gamma: 0.25,
    normalise_weights: base_loss, beta: 0.01, beta_ramp: 1.0, latent_dimensions: 8,
    lora_rank: 16, lora_alpha: 32, steps: 900, batch_size: 32, optimizer: muon, learning_rate: 0.003,
    router_learning_rate: 0.0005, posterior_learning_rate: 0.003, latent_learning_rate: 0.03,
    snapshots: 0}
  global_token_6e-3: {global_scale: true, token_weights: surprisal, alpha: 0.05, gamma: 0.25,
    normalise_weights: base_loss, beta: 0.01, beta_ramp: 1.0, latent_dimensions: 8,
    lora_rank: 16, lora_alpha: 32, steps: 900, batch_size: 32, optimizer: muon, learning_rate: 0.006,
    router_learning_rate: 0.0005, posterior_learning_rate: 0.003, latent_learning_rate: 0.03,
    snapshots: 0}
  token_inverse_1e-3: {global_scale: true, token_weights: inverse, alpha: 0.0, gamma: 0.25,
    normalise_weights: base_loss, beta: 0.01, beta_ramp: 1.0, latent_dimensions: 8,
    lora_rank: 16, lora_alpha: 32, steps: 900, batch_size: 32, optimizer: muon, learning_rate: 0.001,
    router_learning_rate: 0.0005, posterior_learning_rate: 0.003, latent_learning_rate: 0.03,
    snapshots: 0}
  token_inverse_3e-3: {global_scale: true, token_weights: inverse, alpha: 0.0, gamma: 0.25,
    normalise_weights: base_loss, beta: 0.01, beta_ramp: 1.0, latent_dimensions: 8,
    lora_rank: 16, lora_alpha: 32, steps: 900, batch_size: 32, optimizer: muon, learning_rate: 0.003,
    router_learning_rate: 0.0005, posterior_learning_rate: 0.003, latent_learning_rate: 0.03,
    snapshots: 0}
  token_inverse_6e-3: {global_scale: true, token_weights: inverse, alpha: 0.0, gamma: 0.25,
    normalise_weights: base_loss, beta: 0.01, beta_ramp: 1.0, latent_dimensions: 8,
    lora_rank: 16, lora_alpha: 32, steps: 900, batch_size: 32, optimizer: muon, learning_rate: 0.006,
    router_learning_rate: 0.0005, posterior_learning_rate: 0.003, latent_learning_rate: 0.03,
    snapshots: 0}
  elbo: {global_scale: false, token_weights: uniform, alpha: 0.0, gamma: 0.25, normalise_weights: base_loss,
    beta: 1.0, beta_ramp: 1.0, latent_dimensions: 8, lora_rank: 16, lora_alpha: 32,
    steps: 900, batch_size: 32, optimizer: muon, learning_rate: 0.004, router_learning_rate: 0.0005,
    posterior_learning_rate: 0.003, latent_learning_rate: 0.03, snapshots: 0}
  beta_elbo: {global_scale: false, token_weights: uniform, alpha: 0.0, gamma: 0.25,
    normalise_weights: base_loss, beta: 0.01, beta_ramp: 1.0, latent_dimensions: 8,
    lora_rank: 16, lora_alpha: 32, steps: 900, batch_size: 32, optimizer: muon, learning_rate: 0.004,
    router_learning_rate: 0.0005, posterior_learning_rate: 0.003, latent_learning_rate: 0.03,
    snapshots: 0}
  global_scale: {global_scale: true, token_weights: uniform, alpha: 0.0, gamma: 0.25,
    normalise_weights: base_loss, beta: 0.01, beta_ramp: 1.0, latent_dimensions: 8,
    lora_rank: 16, lora_alpha: 32, steps: 900, batch_size: 32, optimizer: muon, learning_rate: 0.004,
    router_learning_rate: 0.0005, posterior_learning_rate: 0.003, latent_learning_rate: 0.03,
    snapshots: 0}
  token: {global_scale: true, token_weights: surprisal, alpha: 0.0, gamma: 0.25, normalise_weights: base_loss,
    beta: 0.01, beta_ramp: 1.0, latent_dimensions: 8, lora_rank: 16, lora_alpha: 32,
    steps: 900, batch_size: 32, optimizer: muon, learning_rate: 0.004, router_learning_rate: 0.0005,
    posterior_learning_rate: 0.003, latent_learning_rate: 0.03, snapshots: 0}
  global_token: {global_scale: true, token_weights: surprisal, alpha: 0.05, gamma: 0.25,
    normalise_weights: base_loss, beta: 0.01, beta_ramp: 1.0, latent_dimensions: 8,
    lora_rank: 16, lora_alpha: 32, steps: 900, batch_size: 32, optimizer: muon, learning_rate: 0.004,
    router_learning_rate: 0.0005, posterior_learning_rate: 0.003, latent_learning_rate: 0.03,
    snapshots: 0}
  token_inverse: {global_scale: true, token_weights: inverse, alpha: 0.0, gamma: 0.25,
    normalise_weights: base_loss, beta: 0.01, beta_ramp: 1.0, latent_dimensions: 8,
    lora_rank: 16, lora_alpha: 32, steps: 900, batch_size: 32, optimizer: muon, learning_rate: 0.004,
    router_learning_rate: 0.0005, posterior_learning_rate: 0.003, latent_learning_rate: 0.03,
    snapshots: 0}
generate: {split: validation, draws: 512, snapshot_draws: 1, scored_samples: 96, importance_draws: 32}
evaluate: {bootstrap: 1000}
compute: {device: auto, tokens_per_pass: 1400, sampling_batch: 512}
