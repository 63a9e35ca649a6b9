name: full
seed: 0
seeds: [0, 1, 2]
run: [warm_start, elbo, beta_elbo, global_scale, token, global_token, token_inverse]
run_once: [gaussian_warm_start, kmeans, hard_em, supervised, elbo_sum, beta_elbo_sum,
  token_unscaled, free_bits, global_scale_beta_0.1, global_scale_beta_1, global_scale_long]
use_groups: true
prompts: {file: null, validation_share: 0.1, test_share: 0.2, most_held_out: 200}
benchmark:
  families: [sum, sort, grid, solve, base, add]
  prompts_per_family: 2400
  sizes:
    sum: {numbers: 4, largest: 9}
    sort: {digits: 5}
    grid: {largest: 9, fewest_moves: 2, most_moves: 4}
    solve: {largest: 9}
    base: {smallest: 16, largest: 255}
    add: {digits: 2}
  strategy_weights: {}
  separators: [;]
base:
  model: null
  revision: null
  fine_tune: false
  layers: 4
  width: 64
  heads: 4
  steps: 7000
  finishing_share: 0.16
  batch_size: 64
  learning_rate: 0.006
  fine_tune_learning_rate: 0.0001
  family_weights: {sort: 4.0, sum: 1.8, add: 1.4, solve: 1.8, base: 1.5, grid: 0.6}
sampler: auto
sample: {per_prompt: 16, max_new_tokens: 64}
assign: {most_prompts: 2000, most_codes: 12, restarts: 4}
train: {global_scale: false, token_weights: uniform, alpha: 0.0, gamma: 0.25, normalise_weights: base_loss,
  beta: 0.01, beta_ramp: 1.0, effective_beta: null, free_nats: 0.0, trust_base_above: 1.0,
  latent: gaussian, latent_dimensions: 4, latent_hidden: 64, start: random, assigned_share: 0.6,
  hard_posterior: false, lora_rank: 16, lora_alpha: 32, steps: 600, batch_size: 30,
  equal_groups: true, optimizer: muon, learning_rate: 0.003, router_learning_rate: 0.0001,
  posterior_learning_rate: 0.003, latent_learning_rate: 0.03, snapshots: 4}
variants:
  warm_start: {global_scale: true, token_weights: uniform, alpha: 0.0, gamma: 0.25,
    normalise_weights: base_loss, beta: 0.01, beta_ramp: 0.0, effective_beta: 0.2,
    free_nats: 0.0, trust_base_above: 0.95, latent: categorical, latent_dimensions: 4,
    latent_hidden: 64, start: head, assigned_share: 0.6, hard_posterior: false, lora_rank: 16,
    lora_alpha: 32, steps: 1000, batch_size: 30, equal_groups: true, optimizer: muon,
    learning_rate: 0.002, router_learning_rate: 0.001, posterior_learning_rate: 0.003,
    latent_learning_rate: 0.03, snapshots: 4}
  gaussian_warm_start: {global_scale: true, token_weights: uniform, alpha: 0.0, gamma: 0.25,
    normalise_weights: base_loss, beta: 0.01, beta_ramp: 0.0, effective_beta: 0.2,
    free_nats: 0.0, trust_base_above: 0.95, latent: gaussian, latent_dimensions: 4,
    latent_hidden: 64, start: head, assigned_share: 0.6, hard_posterior: false, lora_rank: 16,
    lora_alpha: 32, steps: 600, batch_size: 30, equal_groups: true, optimizer: muon,
    learning_rate: 0.003, router_learning_rate: 0.001, posterior_learning_rate: 0.003,
    latent_learning_rate: 0.03, snapshots: 4}
  global_scale_beta_0.1: {global_scale: true, token_weights: uniform, alpha: 0.0,
    gamma: 0.25, normalise_weights: base_loss, beta: 0.1, beta_ramp: 1.0, effective_beta: null,
    free_nats: 0.0, trust_base_above: 1.0, latent: gaussian, latent_dimensions: 4,
    latent_hidden: 64, start: random, assigned_share: 0.6, hard_posterior: false,
    lora_rank: 16, lora_alpha: 32, steps: 600, batch_size: 30, equal_groups: true,
    optimizer: muon, learning_rate: 0.003, router_learning_rate: 0.0001, posterior_learning_rate: 0.003,
    latent_learning_rate: 0.03, snapshots: 4}
  global_scale_beta_1: {global_scale: true, token_weights: uniform, alpha: 0.0, gamma: 0.25,
    normalise_weights: base_loss, beta: 1.0, beta_ramp: 1.0, effective_beta: null,
    free_nats: 0.0, trust_base_above: 1.0, latent: gaussian, latent_dimensions: 4,
    latent_hidden: 64, start: random, assigned_share: 0.6, hard_posterior: false,
    lora_rank: 16, lora_alpha: 32, steps: 600, batch_size: 30, equal_groups: true,
    optimizer: muon, learning_rate: 0.003, router_learning_rate: 0.0001, posterior_learning_rate: 0.003,
    latent_learning_rate: 0.03, snapshots: 4}
  global_scale_long: {global_scale: true, token_weights: uniform, alpha: 0.0, gamma: 0.25,
    normalise_weights: base_loss, beta: 0.01, beta_ramp: 1.0, effective_beta: null,
    free_nats: 0.0, trust_base_above: 1.0, latent: gaussian, latent_dimensions: 4,
    latent_hidden: 64, start: random, assigned_share: 0.6, hard_posterior: false,
    lora_rank: 16, lora_alpha: 32, steps: 3600, batch_size: 30, equal_groups: true,
    optimizer: muon, learning_rate: 0.003, router_learning_rate: 0.0001, posterior_learning_rate: 0.003,
    latent_learning_rate: 0.03, snapshots: 4}
  elbo: {global_scale: false, token_weights: uniform, alpha: 0.0, gamma: 0.25, normalise_weights: base_loss,
    beta: 1.0, beta_ramp: 1.0, effective_beta: null, free_nats: 0.0, trust_base_above: 1.0,
    latent: gaussian, latent_dimensions: 4, latent_hidden: 64, start: random, assigned_share: 0.6,
    hard_posterior: false, lora_rank: 16, lora_alpha: 32, steps: 600, batch_size: 30,
    equal_groups: true, optimizer: muon, learning_rate: 0.001, router_learning_rate: 0.0001,
    posterior_learning_rate: 0.003, latent_learning_rate: 0.03, snapshots: 4}
  beta_elbo: {global_scale: false, token_weights: uniform, alpha: 0.0, gamma: 0.25,
    normalise_weights: base_loss, beta: 0.01, beta_ramp: 1.0, effective_beta: null,
    free_nats: 0.0, trust_base_above: 1.0, latent: gaussian, latent_dimensions: 4,
    latent_hidden: 64, start: random, assigned_share: 0.6, hard_posterior: false,
    lora_rank: 16, lora_alpha: 32, steps: 600, batch_size: 30, equal_groups: true,
    optimizer: muon, learning_rate: 0.003, router_learning_rate: 0.0001, posterior_learning_rate: 0.003,
    latent_learning_rate: 0.03, snapshots: 4}
  global_scale: {global_scale: true, token_weights: uniform, alpha: 0.0, gamma: 0.25,
    normalise_weights: base_loss, beta: 0.01, beta_ramp: 1.0, effective_beta: null,
    free_nats: 0.0, trust_base_above: 1.0, latent: gaussian, latent_dimensions: 4,
    latent_hidden: 64, start: random, assigned_share: 0.6, hard_posterior: false,
    lora_rank: 16, lora_alpha: 32, steps: 600, batch_size: 30, equal_groups: true,
    optimizer: muon, learning_rate: 0.003, router_learning_rate: 0.0001, posterior_learning_rate: 0.003,
    latent_learning_rate: 0.03, snapshots: 4}
  token: {global_scale: true, token_weights: surprisal, alpha: 0.0, gamma: 0.25, normalise_weights: base_loss,
    beta: 0.01, beta_ramp: 1.0, effective_beta: null, free_nats: 0.0, trust_base_above: 1.0,
    latent: gaussian, latent_dimensions: 4, latent_hidden: 64, start: random, assigned_share: 0.6,
    hard_posterior: false, lora_rank: 16, lora_alpha: 32, steps: 600, batch_size: 30,
    equal_groups: true, optimizer: muon, learning_rate: 0.003, router_learning_rate: 0.0001,
    posterior_learning_rate: 0.003, latent_learning_rate: 0.03, snapshots: 4}
  global_token: {global_scale: true, token_weights: surprisal, alpha: 0.05, gamma: 0.25,
    normalise_weights: base_loss, beta: 0.01, beta_ramp: 1.0, effective_beta: null,
    free_nats: 0.0, trust_base_above: 1.0, latent: gaussian, latent_dimensions: 4,
    latent_hidden: 64, start: random, assigned_share: 0.6, hard_posterior: false,
    lora_rank: 16, lora_alpha: 32, steps: 600, batch_size: 30, equal_groups: true,
    optimizer: muon, learning_rate: 0.003, router_learning_rate: 0.0001, posterior_learning_rate: 0.003,
    latent_learning_rate: 0.03, snapshots: 4}
  token_inverse: {global_scale: true, token_weights: inverse, alpha: 0.0, gamma: 0.25,
    normalise_weights: base_loss, beta: 0.01, beta_ramp: 1.0, effective_beta: null,
    free_nats: 0.0, trust_base_above: 1.0, latent: gaussian, latent_dimensions: 4,
    latent_hidden: 64, start: random, assigned_share: 0.6, hard_posterior: false,
    lora_rank: 16, lora_alpha: 32, steps: 600, batch_size: 30, equal_groups: true,
    optimizer: muon, learning_rate: 0.001, router_learning_rate: 0.0001, posterior_learning_rate: 0.003,
    latent_learning_rate: 0.03, snapshots: 4}
  elbo_sum: {global_scale: false, token_weights: sum, alpha: 0.0, gamma: 0.25, normalise_weights: base_loss,
    beta: 1.0, beta_ramp: 1.0, effective_beta: null, free_nats: 0.0, trust_base_above: 1.0,
    latent: gaussian, latent_dimensions: 4, latent_hidden: 64, start: random, assigned_share: 0.6,
    hard_posterior: false, lora_rank: 16, lora_alpha: 32, steps: 600, batch_size: 30,
    equal_groups: true, optimizer: muon, learning_rate: 0.001, router_learning_rate: 0.0001,
    posterior_learning_rate: 0.003, latent_learning_rate: 0.03, snapshots: 4}
  beta_elbo_sum: {global_scale: false, token_weights: sum, alpha: 0.0, gamma: 0.25,
    normalise_weights: base_loss, beta: 0.01, beta_ramp: 1.0, effective_beta: null,
    free_nats: 0.0, trust_base_above: 1.0, latent: gaussian, latent_dimensions: 4,
    latent_hidden: 64, start: random, assigned_share: 0.6, hard_posterior: false,
    lora_rank: 16, lora_alpha: 32, steps: 600, batch_size: 30, equal_groups: true,
    optimizer: muon, learning_rate: 0.003, router_learning_rate: 0.0001, posterior_learning_rate: 0.003,
    latent_learning_rate: 0.03, snapshots: 4}
  token_unscaled: {global_scale: false, token_weights: surprisal, alpha: 0.0, gamma: 0.25,
    normalise_weights: base_loss, beta: 0.01, beta_ramp: 1.0, effective_beta: null,
    free_nats: 0.0, trust_base_above: 1.0, latent: gaussian, latent_dimensions: 4,
    latent_hidden: 64, start: random, assigned_share: 0.6, hard_posterior: false,
    lora_rank: 16, lora_alpha: 32, steps: 600, batch_size: 30, equal_groups: true,
    optimizer: muon, learning_rate: 0.003, router_learning_rate: 0.0001, posterior_learning_rate: 0.003,
    latent_learning_rate: 0.03, snapshots: 4}
  free_bits: {global_scale: false, token_weights: sum, alpha: 0.0, gamma: 0.25, normalise_weights: base_loss,
    beta: 1.0, beta_ramp: 1.0, effective_beta: null, free_nats: 2.0, trust_base_above: 1.0,
    latent: gaussian, latent_dimensions: 4, latent_hidden: 64, start: random, assigned_share: 0.6,
    hard_posterior: false, lora_rank: 16, lora_alpha: 32, steps: 600, batch_size: 30,
    equal_groups: true, optimizer: muon, learning_rate: 0.003, router_learning_rate: 0.0001,
    posterior_learning_rate: 0.003, latent_learning_rate: 0.03, snapshots: 4}
  hard_em: {global_scale: true, token_weights: uniform, alpha: 0.0, gamma: 0.25, normalise_weights: base_loss,
    beta: 0.01, beta_ramp: 0.0, effective_beta: 0.2, free_nats: 0.0, trust_base_above: 0.95,
    latent: categorical, latent_dimensions: 4, latent_hidden: 64, start: random, assigned_share: 0.6,
    hard_posterior: true, lora_rank: 16, lora_alpha: 32, steps: 1000, batch_size: 30,
    equal_groups: true, optimizer: muon, learning_rate: 0.002, router_learning_rate: 0.001,
    posterior_learning_rate: 0.003, latent_learning_rate: 0.03, snapshots: 4}
  kmeans: {global_scale: true, token_weights: uniform, alpha: 0.0, gamma: 0.25, normalise_weights: base_loss,
    beta: 0.01, beta_ramp: 0.0, effective_beta: 0.2, free_nats: 0.0, trust_base_above: 0.95,
    latent: categorical, latent_dimensions: 4, latent_hidden: 64, start: kmeans, assigned_share: 0.6,
    hard_posterior: false, lora_rank: 16, lora_alpha: 32, steps: 1000, batch_size: 30,
    equal_groups: true, optimizer: muon, learning_rate: 0.002, router_learning_rate: 0.001,
    posterior_learning_rate: 0.003, latent_learning_rate: 0.03, snapshots: 4}
  supervised: {global_scale: true, token_weights: uniform, alpha: 0.0, gamma: 0.25,
    normalise_weights: base_loss, beta: 0.01, beta_ramp: 0.0, effective_beta: 0.2,
    free_nats: 0.0, trust_base_above: 0.95, latent: categorical, latent_dimensions: 4,
    latent_hidden: 64, start: labels, assigned_share: 0.6, hard_posterior: false,
    lora_rank: 16, lora_alpha: 32, steps: 1000, batch_size: 30, equal_groups: true,
    optimizer: muon, learning_rate: 0.002, router_learning_rate: 0.001, posterior_learning_rate: 0.003,
    latent_learning_rate: 0.03, snapshots: 4}
generate: {split: test, draws: 1024, snapshot_draws: 128, scored_samples: 128, importance_draws: 16}
evaluate: {bootstrap: 1000}
compute: {device: auto, tokens_per_pass: 1800, sampling_batch: 1024}
