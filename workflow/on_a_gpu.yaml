# Laid over own_prompts.yaml when `unbraid run` makes a new folder on a machine with a GPU.
sample:
  max_new_tokens: 1024
train:
  steps: 600
  batch_size: 32
generate:
  draws: 256
compute:
  tokens_per_pass: 8192
  sampling_batch: 1024
