name: smollm2
seed: 0
seeds: [0]
run: [global_token]
prompts: {file: examples/coding_prompts.jsonl, validation_share: 0.1, test_share: 0.2,
  most_held_out: 200}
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
  model: HuggingFaceTB/SmolLM2-135M-Instruct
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
sample: {per_prompt: 6, max_new_tokens: 24}
assign: {most_prompts: 2000, most_codes: 8, restarts: 8}
train: {global_scale: false, token_weights: uniform, alpha: 0.0, gamma: 0.25, normalise_weights: base_loss,
  beta: 0.01, beta_ramp: 1.0, effective_beta: null, free_nats: 0.0, trust_base_above: 1.0,
  latent: gaussian, latent_dimensions: 8, start: random, assigned_share: 0.4, hard_posterior: false,
  lora_rank: 16, lora_alpha: 32, steps: 32, batch_size: 8, equal_groups: true, optimizer: muon,
  learning_rate: 0.003, router_learning_rate: 0.0001, posterior_learning_rate: 0.001,
  latent_learning_rate: 0.03, snapshots: 0}
variants:
  global_token: {global_scale: true, token_weights: surprisal, alpha: 0.05, gamma: 0.25,
    normalise_weights: base_loss, beta: 0.01, beta_ramp: 1.0, effective_beta: 0.1,
    free_nats: 0.0, trust_base_above: 1.0, latent: gaussian, latent_dimensions: 8,
    start: random, assigned_share: 0.4, hard_posterior: false, lora_rank: 16, lora_alpha: 32,
    steps: 32, batch_size: 8, equal_groups: true, optimizer: muon, learning_rate: 0.0005,
    router_learning_rate: 0.0001, posterior_learning_rate: 0.001, latent_learning_rate: 0.03,
    snapshots: 0}
  elbo: {global_scale: false, token_weights: uniform, alpha: 0.0, gamma: 0.25, normalise_weights: base_loss,
    beta: 1.0, beta_ramp: 1.0, effective_beta: null, free_nats: 0.0, trust_base_above: 1.0,
    latent: gaussian, latent_dimensions: 8, start: random, assigned_share: 0.4, hard_posterior: false,
    lora_rank: 16, lora_alpha: 32, steps: 32, batch_size: 8, equal_groups: true, optimizer: muon,
    learning_rate: 0.001, router_learning_rate: 0.0001, posterior_learning_rate: 0.001,
    latent_learning_rate: 0.03, snapshots: 0}
  beta_elbo: {global_scale: false, token_weights: uniform, alpha: 0.0, gamma: 0.25,
    normalise_weights: base_loss, beta: 0.01, beta_ramp: 1.0, effective_beta: null,
    free_nats: 0.0, trust_base_above: 1.0, latent: gaussian, latent_dimensions: 8,
    start: random, assigned_share: 0.4, hard_posterior: false, lora_rank: 16, lora_alpha: 32,
    steps: 32, batch_size: 8, equal_groups: true, optimizer: muon, learning_rate: 0.003,
    router_learning_rate: 0.0001, posterior_learning_rate: 0.001, latent_learning_rate: 0.03,
    snapshots: 0}
  global_scale: {global_scale: true, token_weights: uniform, alpha: 0.0, gamma: 0.25,
    normalise_weights: base_loss, beta: 0.01, beta_ramp: 1.0, effective_beta: null,
    free_nats: 0.0, trust_base_above: 1.0, latent: gaussian, latent_dimensions: 8,
    start: random, assigned_share: 0.4, hard_posterior: false, lora_rank: 16, lora_alpha: 32,
    steps: 32, batch_size: 8, equal_groups: true, optimizer: muon, learning_rate: 0.001,
    router_learning_rate: 0.0001, posterior_learning_rate: 0.001, latent_learning_rate: 0.03,
    snapshots: 0}
  token: {global_scale: true, token_weights: surprisal, alpha: 0.0, gamma: 0.25, normalise_weights: base_loss,
    beta: 0.01, beta_ramp: 1.0, effective_beta: null, free_nats: 0.0, trust_base_above: 1.0,
    latent: gaussian, latent_dimensions: 8, start: random, assigned_share: 0.4, hard_posterior: false,
    lora_rank: 16, lora_alpha: 32, steps: 32, batch_size: 8, equal_groups: true, optimizer: muon,
    learning_rate: 0.003, router_learning_rate: 0.0001, posterior_learning_rate: 0.001,
    latent_learning_rate: 0.03, snapshots: 0}
  token_inverse: {global_scale: true, token_weights: inverse, alpha: 0.0, gamma: 0.25,
    normalise_weights: base_loss, beta: 0.01, beta_ramp: 1.0, effective_beta: null,
    free_nats: 0.0, trust_base_above: 1.0, latent: gaussian, latent_dimensions: 8,
    start: random, assigned_share: 0.4, hard_posterior: false, lora_rank: 16, lora_alpha: 32,
    steps: 32, batch_size: 8, equal_groups: true, optimizer: muon, learning_rate: 0.001,
    router_learning_rate: 0.0001, posterior_learning_rate: 0.001, latent_learning_rate: 0.03,
    snapshots: 0}
  warm_start: {global_scale: true, token_weights: uniform, alpha: 0.0, gamma: 0.25,
    normalise_weights: base_loss, beta: 0.01, beta_ramp: 0.0, effective_beta: 0.2,
    free_nats: 0.0, trust_base_above: 0.95, latent: categorical, latent_dimensions: 8,
    start: head, assigned_share: 0.4, hard_posterior: false, lora_rank: 16, lora_alpha: 32,
    steps: 32, batch_size: 8, equal_groups: true, optimizer: muon, learning_rate: 0.003,
    router_learning_rate: 0.0001, posterior_learning_rate: 0.001, latent_learning_rate: 0.03,
    snapshots: 0}
  elbo_sum: {global_scale: false, token_weights: sum, alpha: 0.0, gamma: 0.25, normalise_weights: base_loss,
    beta: 1.0, beta_ramp: 1.0, effective_beta: null, free_nats: 0.0, trust_base_above: 1.0,
    latent: gaussian, latent_dimensions: 8, start: random, assigned_share: 0.4, hard_posterior: false,
    lora_rank: 16, lora_alpha: 32, steps: 32, batch_size: 8, equal_groups: true, optimizer: muon,
    learning_rate: 0.001, router_learning_rate: 0.0001, posterior_learning_rate: 0.001,
    latent_learning_rate: 0.03, snapshots: 0}
  beta_elbo_sum: {global_scale: false, token_weights: sum, alpha: 0.0, gamma: 0.25,
    normalise_weights: base_loss, beta: 0.01, beta_ramp: 1.0, effective_beta: null,
    free_nats: 0.0, trust_base_above: 1.0, latent: gaussian, latent_dimensions: 8,
    start: random, assigned_share: 0.4, hard_posterior: false, lora_rank: 16, lora_alpha: 32,
    steps: 32, batch_size: 8, equal_groups: true, optimizer: muon, learning_rate: 0.003,
    router_learning_rate: 0.0001, posterior_learning_rate: 0.001, latent_learning_rate: 0.03,
    snapshots: 0}
  token_unscaled: {global_scale: false, token_weights: surprisal, alpha: 0.0, gamma: 0.25,
    normalise_weights: base_loss, beta: 0.01, beta_ramp: 1.0, effective_beta: null,
    free_nats: 0.0, trust_base_above: 1.0, latent: gaussian, latent_dimensions: 8,
    start: random, assigned_share: 0.4, hard_posterior: false, lora_rank: 16, lora_alpha: 32,
    steps: 32, batch_size: 8, equal_groups: true, optimizer: muon, learning_rate: 0.003,
    router_learning_rate: 0.0001, posterior_learning_rate: 0.001, latent_learning_rate: 0.03,
    snapshots: 0}
  free_bits: {global_scale: false, token_weights: sum, alpha: 0.0, gamma: 0.25, normalise_weights: base_loss,
    beta: 1.0, beta_ramp: 1.0, effective_beta: null, free_nats: 2.0, trust_base_above: 1.0,
    latent: gaussian, latent_dimensions: 8, start: random, assigned_share: 0.4, hard_posterior: false,
    lora_rank: 16, lora_alpha: 32, steps: 32, batch_size: 8, equal_groups: true, optimizer: muon,
    learning_rate: 0.003, router_learning_rate: 0.0001, posterior_learning_rate: 0.001,
    latent_learning_rate: 0.03, snapshots: 0}
  hard_em: {global_scale: true, token_weights: uniform, alpha: 0.0, gamma: 0.25, normalise_weights: base_loss,
    beta: 0.01, beta_ramp: 0.0, effective_beta: 0.2, free_nats: 0.0, trust_base_above: 0.95,
    latent: categorical, latent_dimensions: 8, start: random, assigned_share: 0.4,
    hard_posterior: true, lora_rank: 16, lora_alpha: 32, steps: 32, batch_size: 8,
    equal_groups: true, optimizer: muon, learning_rate: 0.003, router_learning_rate: 0.0001,
    posterior_learning_rate: 0.001, latent_learning_rate: 0.03, snapshots: 0}
  kmeans: {global_scale: true, token_weights: uniform, alpha: 0.0, gamma: 0.25, normalise_weights: base_loss,
    beta: 0.01, beta_ramp: 0.0, effective_beta: 0.2, free_nats: 0.0, trust_base_above: 0.95,
    latent: categorical, latent_dimensions: 8, start: kmeans, assigned_share: 0.4,
    hard_posterior: false, lora_rank: 16, lora_alpha: 32, steps: 32, batch_size: 8,
    equal_groups: true, optimizer: muon, learning_rate: 0.003, router_learning_rate: 0.0001,
    posterior_learning_rate: 0.001, latent_learning_rate: 0.03, snapshots: 0}
  supervised: {global_scale: true, token_weights: uniform, alpha: 0.0, gamma: 0.25,
    normalise_weights: base_loss, beta: 0.01, beta_ramp: 0.0, effective_beta: 0.2,
    free_nats: 0.0, trust_base_above: 0.95, latent: categorical, latent_dimensions: 8,
    start: labels, assigned_share: 0.4, hard_posterior: false, lora_rank: 16, lora_alpha: 32,
    steps: 32, batch_size: 8, equal_groups: true, optimizer: muon, learning_rate: 0.003,
    router_learning_rate: 0.0001, posterior_learning_rate: 0.001, latent_learning_rate: 0.03,
    snapshots: 0}
  gaussian_warm_start: {global_scale: true, token_weights: uniform, alpha: 0.0, gamma: 0.25,
    normalise_weights: base_loss, beta: 0.01, beta_ramp: 0.0, effective_beta: 0.2,
    free_nats: 0.0, trust_base_above: 0.95, latent: gaussian, latent_dimensions: 8,
    start: head, assigned_share: 0.4, hard_posterior: false, lora_rank: 16, lora_alpha: 32,
    steps: 32, batch_size: 8, equal_groups: true, optimizer: muon, learning_rate: 0.003,
    router_learning_rate: 0.0001, posterior_learning_rate: 0.001, latent_learning_rate: 0.03,
    snapshots: 0}
generate: {split: test, draws: 16, snapshot_draws: 1, scored_samples: 24, importance_draws: 4}
evaluate: {bootstrap: 1000}
compute: {device: auto, tokens_per_pass: 700, sampling_batch: 64}
