# The settings of this run. Edit them, then give the same command again with only `--out`:
# `unbraid discover --out THIS_FOLDER` for a search, or `unbraid run` for a model.
# Any key that `unbraid config` prints may be added.
# Paths are relative to this folder.
name: default
out: .
run: [guided]

base:
  model: null

prompts:
  file: null

responses:
  file: null

# Names for the axes that the report shows, such as {default: {0: approach, 2: drop}}. For an axis's
# values too: {default: {0: {approach: [loop, formula, loop, drop]}}}. Equal names merge values.
axes: {}

discover:
  in_a_run: true
  use_model: true # the model's features take longer than sampling; auto reads them where needed

# The sizes below suit the machine that made this folder: a small model on a CPU, or a GPU.
sample:
  per_prompt: 8
  max_new_tokens: null # set from the first few samples, so that most responses end

# The measurement of steering, which runs once the model is ready.
steering:
  prompts: 16
  rivals: false # true compares it with other ways to steer, which takes longer than sampling
  rival_prompts: 40
  tuning_prompts: 8
  vector_depths: [0.5]

# From here to `compute`, the settings are for the variants that train an adapter.
train:
  steps: 160
  batch_size: 16
  assigned_share: 0.8
  learning_rate: 3e-4
  latent_learning_rate: 3e-2
  snapshots: 0

variants:
  warm_start:
    trust_base_above: 1 # free text has too few sure tokens to pay for the extra pass
  product:
    guided_share: 1 # sampled targets would need far more steps
    samples_together: 4

generate:
  draws: 64
  repeats: 2
  snapshot_draws: 32
  scored_samples: 256
  importance_draws: 8

compute:
  precision: auto
  sampling_batch: 256
