# Laid over own_prompts.yaml when `unbraid run` makes a new folder on a machine with a GPU.
guide:
  megabytes: 8000 # fitting takes about twice this much memory
steering:
  prompts: 100
  rival_prompts: 200
  tuning_prompts: 24
  vector_depths: [0.3, 0.5, 0.7]
train:
  steps: 600
  batch_size: 32
generate:
  draws: 256
compute:
  tokens_per_pass: 8192
  sampling_batch: 1024
