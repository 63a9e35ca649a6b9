# Copy this folder to add your partition and account, or to change the sizes.
# Rules ask for their GPUs themselves, by the config. docs/reference.md has the rest.
executor: slurm
jobs: 32
cores: 64
local-cores: 2
retries: 2
latency-wait: 60
keep-going: true
config:
  - sampler=vllm # a login node has no GPU for `auto` to find

# A retry gets more memory, and a job that ran out of time resumes.
default-resources:
  mem_mb: 4000 * attempt
  runtime: 60
  nodes: 1 # a job's GPUs must be on one host
  # slurm_partition: gpu
  # slurm_account: mine

set-resources:
  fit_base: &model {mem_mb: 16000 * attempt, runtime: 240}
  sample_shard: *model
  score_shard: *model
  features: *model
  other_features: *model
  train: *model
  generate: *model
  generate_base: *model
  generate_guided: *model
  read_states: *model
  fit_guide: *model
  replay_guide: *model
  steer: *model
  steer_rivals: *model
  probe: *model
  assign: &search {mem_mb: 8000 * attempt, runtime: 120}
  assign_kmeans: *search
  discover: *model # it may read the model's features
  verify: *search
  evaluate: {mem_mb: 8000 * attempt}

set-threads:
  fit_base: 2
  sample_shard: 2
  score_shard: 2
  features: 2
  other_features: 2
  discover: 2
  assign: 2
  assign_kmeans: 2
  train: 2
  generate: 2
  generate_base: 2
  steer: 2
  steer_rivals: 2
  verify: 2
