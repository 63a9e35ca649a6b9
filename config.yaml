# What `make run` runs. `unbraid config` prints every other setting, with its default and help.
#
# To change some, write only those in a file of your own, or give them on the command line:
#   snakemake --cores 2 --configfile experiments/smoke.yaml
#   snakemake --cores 2 --config name=longer 'train={steps: 2000}'
# Paths are relative to the folder that you run from.

run: [guided, warm_start, mixture, elbo, beta_elbo, global_scale, token, global_token, token_inverse]

# A variant is a row of any `train` keys, which win over those above.
# `like: NAME` starts the row from another variant's.
variants:
  # The six published objectives
  elbo: {beta: 1, learning_rate: 1e-3}
  beta_elbo: {beta: 0.01}
  global_scale: {global_scale: true, beta: 0.01}
  token: {global_scale: true, token_weights: surprisal, alpha: 0, beta: 0.01}
  global_token: {global_scale: true, token_weights: surprisal, alpha: 0.05, beta: 0.01}
  token_inverse: {global_scale: true, token_weights: inverse, beta: 0.01, learning_rate: 1e-3}
  # Ours: codes read off the frozen model, then refined
  warm_start:
    latent: categorical
    start: head
    global_scale: true
    effective_beta: 0.2
    beta_ramp: 0
    trust_base_above: 0.95
    router_learning_rate: 1e-3
  # Ours: a value on each of the axes found. It steers by choices that a guide's head cannot read.
  product:
    like: warm_start
    latent: product
    start: axis
    conditioner: adapter_gates
    token_weights: sum # a mean over tokens would favour short responses
    global_scale: false
  # Ours: no adapter, but a small head that reweights the frozen model's next token
  guided: {latent: guided, start: axis}
  # Ours: the Gaussian latent from a random start, repaired
  mixture:
    like: global_scale
    latent: text_mixture
    conditioner: adapter_gates
    lora_rank: 32
    lora_alpha: 64
    trust_base_above: 0.95
    effective_beta: 0.15
    learning_rate: 1e-3
    latent_learning_rate: 1e-2
    router_learning_rate: 3e-3
  # Baselines for the published variants
  elbo_sum: {token_weights: sum, beta: 1, learning_rate: 1e-3}
  beta_elbo_sum: {token_weights: sum, beta: 0.01}
  token_unscaled: {token_weights: surprisal, beta: 0.01}
  free_bits: {token_weights: sum, beta: 1, free_nats: 2}
  # Baselines for the warm start
  hard_em: {like: warm_start, start: random, hard_posterior: true}
  kmeans: {like: warm_start, start: kmeans}
  supervised: {like: warm_start, start: labels} # the ceiling: it uses the labels
  gaussian_warm_start: {like: warm_start, latent: gaussian}
