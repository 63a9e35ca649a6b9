# The published set-up (Altabaa and Lafferty, arXiv 2607.17674) on our benchmark, for one GPU.
# The model, the six objectives and `train`'s rate, batch, steps and dimensions are theirs. The
# task sizes, the fine-tuning and the warm start's settings are ours, and untuned.
name: paper
run: [warm_start, elbo, beta_elbo, global_scale, token, global_token, token_inverse]
benchmark:
  families: [sum, sort, grid, solve, base, add]
  prompts_per_family: 4000
  sizes:
    sum: {numbers: 5, largest: 20}
    sort: {digits: 6}
    grid: {largest: 19, most_moves: 5}
    solve: {largest: 20}
    base: {largest: 2047}
    add: {digits: 3}
base:
  model: Qwen/Qwen2.5-0.5B
  fine_tune: true
  steps: 3000
  finishing_share: 0
  batch_size: 128
  family_weights: {sort: 2, sum: 1}
sample: {per_prompt: 16, max_new_tokens: 128}
train:
  steps: 782
  batch_size: 128
  equal_groups: false
  latent_dimensions: 64
  latent_hidden: 0
  optimizer: adamw
  learning_rate: &rate 2e-4
  router_learning_rate: *rate
  posterior_learning_rate: *rate
  latent_learning_rate: *rate
variants: # these rows have settings of their own in config.yaml
  elbo: {learning_rate: *rate}
  token_inverse: {learning_rate: *rate}
  warm_start: {learning_rate: *rate, latent_learning_rate: 1e-2}
compute: {tokens_per_pass: 4096, sampling_batch: 1024}
