name: mbpp
out: null
seed: 0
seeds: [0]
run: [product]
run_once: []
use_groups: true
labeller: examples/mbpp.py:constructs
upgrade_to: null
prompts: {file: results/mbpp_prompts.jsonl, column: null, template: null, validation_share: 0.05,
  test_share: 0.2, most_held_out: 200}
responses:
  file: null
  columns: []
benchmark:
  families: [sort, grid, sum]
  prompts_per_family: 2400
  sizes:
    sum: {numbers: 4, largest: 9}
    sort: {digits: 5}
    grid: {largest: 9, fewest_moves: 2, most_moves: 4}
    solve: {largest: 9}
    base: {smallest: 16, largest: 255}
    add: {digits: 2}
    verify: {largest: 9}
    find: {largest: 9}
  strategy_weights: {}
  separators: [;]
  buried: false
base:
  model: HuggingFaceTB/SmolLM2-135M-Instruct
  revision: null
  fine_tune: false
  layers: 4
  width: 64
  heads: 4
  steps: 2000
  finishing_share: 0.16
  batch_size: 64
  learning_rate: 0.006
  fine_tune_learning_rate: 0.0001
  family_weights: {sort: 4.0, sum: 1.5}
sampler: auto
vllm:
  python: null
  requirements: null
  tensor_parallel: 1
  memory_share: 0.85
  options: {}
sample:
  per_prompt: 8
  max_new_tokens: 160
  prefill: null
  stop: ['

      ```', '

      def ', '

      class ', '

      print', '

      assert', '

      if ', '

      #', '



      ']
  template:
    apply: true
    arguments: {}
    date: '2025-01-01'
assign: {most_prompts: 2000, most_codes: 12, restarts: 4, fewest_prompts: 10, least_information: 0.15,
  least_stability: 0.6, least_lead_over_null: 0.3, most_entropy_of_null: 0.6, halvings: 3,
  restarts_in_a_half: 4, most_prompts_halved: 1000, information_per_code: 0.025, held_out_share: 0.15,
  least_stability_of_a_finer_split: 0.45, most_codes_in_free_text: 6, stability_tolerance: 0.12,
  least_jaccard: 0.7, main_directions: 8, information_per_view: 0.1, topic_neighbours: 25,
  fewest_prompts_in_a_topic: 50, least_cosine_to_join: 0.7}
codes: {}
discover: {in_a_run: false, use_model: false, rivals: false, most_responses: 32000,
  most_axes: 6, fewest_prompts: 12, most_candidates: 24, least_share: 0.05, least_strength: 0.4,
  least_multiple_of_null: 2.5, least_stability: 0.6, halvings: 2, most_overlap: 0.1,
  most_dependence: 0.25, explained_above: 0.85, longest_wording: 6, least_consequence: 2.0,
  embedding_model: sentence-transformers/all-MiniLM-L6-v2, least_cosine_of_paraphrases: 0.35}
axes:
  default:
    '1':
      errors: [no exceptions, raise ValueError]
train:
  global_scale: false
  token_weights: uniform
  alpha: 0.0
  gamma: 0.25
  normalise_weights: base_loss
  beta: 0.01
  beta_ramp: 1.0
  effective_beta: null
  free_nats: 0.0
  trust_base_above: 1.0
  latent: gaussian
  conditioner: embedding_shift
  latent_dimensions: 4
  latent_hidden: 64
  router_components: 32
  start: random
  axes: [errors]
  open_share: 0.0
  guided_share: 1.0
  guide_strength: 2.0
  most_repeats: 12
  assigned_share: 0.6
  hard_posterior: false
  lora_rank: 8
  lora_alpha: 16
  steps: 140
  batch_size: 8
  equal_groups: true
  samples_together: 1
  optimizer: muon
  learning_rate: 0.0008
  router_learning_rate: 0.0001
  posterior_learning_rate: 0.003
  latent_learning_rate: 0.01
  snapshots: 0
variants:
  elbo:
    global_scale: false
    token_weights: uniform
    alpha: 0.0
    gamma: 0.25
    normalise_weights: base_loss
    beta: 1.0
    beta_ramp: 1.0
    effective_beta: null
    free_nats: 0.0
    trust_base_above: 1.0
    latent: gaussian
    conditioner: embedding_shift
    latent_dimensions: 4
    latent_hidden: 64
    router_components: 32
    start: random
    axes: [errors]
    open_share: 0.0
    guided_share: 1.0
    guide_strength: 2.0
    most_repeats: 12
    assigned_share: 0.6
    hard_posterior: false
    lora_rank: 8
    lora_alpha: 16
    steps: 140
    batch_size: 8
    equal_groups: true
    samples_together: 1
    optimizer: muon
    learning_rate: 0.001
    router_learning_rate: 0.0001
    posterior_learning_rate: 0.003
    latent_learning_rate: 0.01
    snapshots: 0
  beta_elbo:
    global_scale: false
    token_weights: uniform
    alpha: 0.0
    gamma: 0.25
    normalise_weights: base_loss
    beta: 0.01
    beta_ramp: 1.0
    effective_beta: null
    free_nats: 0.0
    trust_base_above: 1.0
    latent: gaussian
    conditioner: embedding_shift
    latent_dimensions: 4
    latent_hidden: 64
    router_components: 32
    start: random
    axes: [errors]
    open_share: 0.0
    guided_share: 1.0
    guide_strength: 2.0
    most_repeats: 12
    assigned_share: 0.6
    hard_posterior: false
    lora_rank: 8
    lora_alpha: 16
    steps: 140
    batch_size: 8
    equal_groups: true
    samples_together: 1
    optimizer: muon
    learning_rate: 0.0008
    router_learning_rate: 0.0001
    posterior_learning_rate: 0.003
    latent_learning_rate: 0.01
    snapshots: 0
  global_scale:
    global_scale: true
    token_weights: uniform
    alpha: 0.0
    gamma: 0.25
    normalise_weights: base_loss
    beta: 0.01
    beta_ramp: 1.0
    effective_beta: null
    free_nats: 0.0
    trust_base_above: 1.0
    latent: gaussian
    conditioner: embedding_shift
    latent_dimensions: 4
    latent_hidden: 64
    router_components: 32
    start: random
    axes: [errors]
    open_share: 0.0
    guided_share: 1.0
    guide_strength: 2.0
    most_repeats: 12
    assigned_share: 0.6
    hard_posterior: false
    lora_rank: 8
    lora_alpha: 16
    steps: 140
    batch_size: 8
    equal_groups: true
    samples_together: 1
    optimizer: muon
    learning_rate: 0.0008
    router_learning_rate: 0.0001
    posterior_learning_rate: 0.003
    latent_learning_rate: 0.01
    snapshots: 0
  token:
    global_scale: true
    token_weights: surprisal
    alpha: 0.0
    gamma: 0.25
    normalise_weights: base_loss
    beta: 0.01
    beta_ramp: 1.0
    effective_beta: null
    free_nats: 0.0
    trust_base_above: 1.0
    latent: gaussian
    conditioner: embedding_shift
    latent_dimensions: 4
    latent_hidden: 64
    router_components: 32
    start: random
    axes: [errors]
    open_share: 0.0
    guided_share: 1.0
    guide_strength: 2.0
    most_repeats: 12
    assigned_share: 0.6
    hard_posterior: false
    lora_rank: 8
    lora_alpha: 16
    steps: 140
    batch_size: 8
    equal_groups: true
    samples_together: 1
    optimizer: muon
    learning_rate: 0.0008
    router_learning_rate: 0.0001
    posterior_learning_rate: 0.003
    latent_learning_rate: 0.01
    snapshots: 0
  global_token:
    global_scale: true
    token_weights: surprisal
    alpha: 0.05
    gamma: 0.25
    normalise_weights: base_loss
    beta: 0.01
    beta_ramp: 1.0
    effective_beta: null
    free_nats: 0.0
    trust_base_above: 1.0
    latent: gaussian
    conditioner: embedding_shift
    latent_dimensions: 4
    latent_hidden: 64
    router_components: 32
    start: random
    axes: [errors]
    open_share: 0.0
    guided_share: 1.0
    guide_strength: 2.0
    most_repeats: 12
    assigned_share: 0.6
    hard_posterior: false
    lora_rank: 8
    lora_alpha: 16
    steps: 140
    batch_size: 8
    equal_groups: true
    samples_together: 1
    optimizer: muon
    learning_rate: 0.0008
    router_learning_rate: 0.0001
    posterior_learning_rate: 0.003
    latent_learning_rate: 0.01
    snapshots: 0
  token_inverse:
    global_scale: true
    token_weights: inverse
    alpha: 0.0
    gamma: 0.25
    normalise_weights: base_loss
    beta: 0.01
    beta_ramp: 1.0
    effective_beta: null
    free_nats: 0.0
    trust_base_above: 1.0
    latent: gaussian
    conditioner: embedding_shift
    latent_dimensions: 4
    latent_hidden: 64
    router_components: 32
    start: random
    axes: [errors]
    open_share: 0.0
    guided_share: 1.0
    guide_strength: 2.0
    most_repeats: 12
    assigned_share: 0.6
    hard_posterior: false
    lora_rank: 8
    lora_alpha: 16
    steps: 140
    batch_size: 8
    equal_groups: true
    samples_together: 1
    optimizer: muon
    learning_rate: 0.001
    router_learning_rate: 0.0001
    posterior_learning_rate: 0.003
    latent_learning_rate: 0.01
    snapshots: 0
  warm_start:
    global_scale: true
    token_weights: uniform
    alpha: 0.0
    gamma: 0.25
    normalise_weights: base_loss
    beta: 0.01
    beta_ramp: 0.0
    effective_beta: 0.2
    free_nats: 0.0
    trust_base_above: 0.95
    latent: categorical
    conditioner: embedding_shift
    latent_dimensions: 4
    latent_hidden: 64
    router_components: 32
    start: head
    axes: [errors]
    open_share: 0.0
    guided_share: 1.0
    guide_strength: 2.0
    most_repeats: 12
    assigned_share: 0.6
    hard_posterior: false
    lora_rank: 8
    lora_alpha: 16
    steps: 140
    batch_size: 8
    equal_groups: true
    samples_together: 1
    optimizer: muon
    learning_rate: 0.0008
    router_learning_rate: 0.001
    posterior_learning_rate: 0.003
    latent_learning_rate: 0.01
    snapshots: 0
  product:
    global_scale: false
    token_weights: sum
    alpha: 0.0
    gamma: 0.25
    normalise_weights: base_loss
    beta: 0.01
    beta_ramp: 0.0
    effective_beta: 0.2
    free_nats: 0.0
    trust_base_above: 0.95
    latent: product
    conditioner: adapter_gates
    latent_dimensions: 4
    latent_hidden: 64
    router_components: 32
    start: axis
    axes: [errors]
    open_share: 0.0
    guided_share: 1.0
    guide_strength: 2.0
    most_repeats: 12
    assigned_share: 0.6
    hard_posterior: false
    lora_rank: 8
    lora_alpha: 16
    steps: 140
    batch_size: 8
    equal_groups: true
    samples_together: 1
    optimizer: muon
    learning_rate: 0.0008
    router_learning_rate: 0.001
    posterior_learning_rate: 0.003
    latent_learning_rate: 0.01
    snapshots: 0
  mixture:
    global_scale: true
    token_weights: uniform
    alpha: 0.0
    gamma: 0.25
    normalise_weights: base_loss
    beta: 0.01
    beta_ramp: 1.0
    effective_beta: 0.15
    free_nats: 0.0
    trust_base_above: 0.95
    latent: gaussian_mixture
    conditioner: adapter_gates
    latent_dimensions: 4
    latent_hidden: 64
    router_components: 32
    start: random
    axes: [errors]
    open_share: 0.0
    guided_share: 1.0
    guide_strength: 2.0
    most_repeats: 12
    assigned_share: 0.6
    hard_posterior: false
    lora_rank: 8
    lora_alpha: 16
    steps: 140
    batch_size: 8
    equal_groups: true
    samples_together: 1
    optimizer: muon
    learning_rate: 0.0008
    router_learning_rate: 0.003
    posterior_learning_rate: 0.003
    latent_learning_rate: 0.01
    snapshots: 0
  elbo_sum:
    global_scale: false
    token_weights: sum
    alpha: 0.0
    gamma: 0.25
    normalise_weights: base_loss
    beta: 1.0
    beta_ramp: 1.0
    effective_beta: null
    free_nats: 0.0
    trust_base_above: 1.0
    latent: gaussian
    conditioner: embedding_shift
    latent_dimensions: 4
    latent_hidden: 64
    router_components: 32
    start: random
    axes: [errors]
    open_share: 0.0
    guided_share: 1.0
    guide_strength: 2.0
    most_repeats: 12
    assigned_share: 0.6
    hard_posterior: false
    lora_rank: 8
    lora_alpha: 16
    steps: 140
    batch_size: 8
    equal_groups: true
    samples_together: 1
    optimizer: muon
    learning_rate: 0.001
    router_learning_rate: 0.0001
    posterior_learning_rate: 0.003
    latent_learning_rate: 0.01
    snapshots: 0
  beta_elbo_sum:
    global_scale: false
    token_weights: sum
    alpha: 0.0
    gamma: 0.25
    normalise_weights: base_loss
    beta: 0.01
    beta_ramp: 1.0
    effective_beta: null
    free_nats: 0.0
    trust_base_above: 1.0
    latent: gaussian
    conditioner: embedding_shift
    latent_dimensions: 4
    latent_hidden: 64
    router_components: 32
    start: random
    axes: [errors]
    open_share: 0.0
    guided_share: 1.0
    guide_strength: 2.0
    most_repeats: 12
    assigned_share: 0.6
    hard_posterior: false
    lora_rank: 8
    lora_alpha: 16
    steps: 140
    batch_size: 8
    equal_groups: true
    samples_together: 1
    optimizer: muon
    learning_rate: 0.0008
    router_learning_rate: 0.0001
    posterior_learning_rate: 0.003
    latent_learning_rate: 0.01
    snapshots: 0
  token_unscaled:
    global_scale: false
    token_weights: surprisal
    alpha: 0.0
    gamma: 0.25
    normalise_weights: base_loss
    beta: 0.01
    beta_ramp: 1.0
    effective_beta: null
    free_nats: 0.0
    trust_base_above: 1.0
    latent: gaussian
    conditioner: embedding_shift
    latent_dimensions: 4
    latent_hidden: 64
    router_components: 32
    start: random
    axes: [errors]
    open_share: 0.0
    guided_share: 1.0
    guide_strength: 2.0
    most_repeats: 12
    assigned_share: 0.6
    hard_posterior: false
    lora_rank: 8
    lora_alpha: 16
    steps: 140
    batch_size: 8
    equal_groups: true
    samples_together: 1
    optimizer: muon
    learning_rate: 0.0008
    router_learning_rate: 0.0001
    posterior_learning_rate: 0.003
    latent_learning_rate: 0.01
    snapshots: 0
  free_bits:
    global_scale: false
    token_weights: sum
    alpha: 0.0
    gamma: 0.25
    normalise_weights: base_loss
    beta: 1.0
    beta_ramp: 1.0
    effective_beta: null
    free_nats: 2.0
    trust_base_above: 1.0
    latent: gaussian
    conditioner: embedding_shift
    latent_dimensions: 4
    latent_hidden: 64
    router_components: 32
    start: random
    axes: [errors]
    open_share: 0.0
    guided_share: 1.0
    guide_strength: 2.0
    most_repeats: 12
    assigned_share: 0.6
    hard_posterior: false
    lora_rank: 8
    lora_alpha: 16
    steps: 140
    batch_size: 8
    equal_groups: true
    samples_together: 1
    optimizer: muon
    learning_rate: 0.0008
    router_learning_rate: 0.0001
    posterior_learning_rate: 0.003
    latent_learning_rate: 0.01
    snapshots: 0
  hard_em:
    global_scale: true
    token_weights: uniform
    alpha: 0.0
    gamma: 0.25
    normalise_weights: base_loss
    beta: 0.01
    beta_ramp: 0.0
    effective_beta: 0.2
    free_nats: 0.0
    trust_base_above: 0.95
    latent: categorical
    conditioner: embedding_shift
    latent_dimensions: 4
    latent_hidden: 64
    router_components: 32
    start: random
    axes: [errors]
    open_share: 0.0
    guided_share: 1.0
    guide_strength: 2.0
    most_repeats: 12
    assigned_share: 0.6
    hard_posterior: true
    lora_rank: 8
    lora_alpha: 16
    steps: 140
    batch_size: 8
    equal_groups: true
    samples_together: 1
    optimizer: muon
    learning_rate: 0.0008
    router_learning_rate: 0.001
    posterior_learning_rate: 0.003
    latent_learning_rate: 0.01
    snapshots: 0
  kmeans:
    global_scale: true
    token_weights: uniform
    alpha: 0.0
    gamma: 0.25
    normalise_weights: base_loss
    beta: 0.01
    beta_ramp: 0.0
    effective_beta: 0.2
    free_nats: 0.0
    trust_base_above: 0.95
    latent: categorical
    conditioner: embedding_shift
    latent_dimensions: 4
    latent_hidden: 64
    router_components: 32
    start: kmeans
    axes: [errors]
    open_share: 0.0
    guided_share: 1.0
    guide_strength: 2.0
    most_repeats: 12
    assigned_share: 0.6
    hard_posterior: false
    lora_rank: 8
    lora_alpha: 16
    steps: 140
    batch_size: 8
    equal_groups: true
    samples_together: 1
    optimizer: muon
    learning_rate: 0.0008
    router_learning_rate: 0.001
    posterior_learning_rate: 0.003
    latent_learning_rate: 0.01
    snapshots: 0
  supervised:
    global_scale: true
    token_weights: uniform
    alpha: 0.0
    gamma: 0.25
    normalise_weights: base_loss
    beta: 0.01
    beta_ramp: 0.0
    effective_beta: 0.2
    free_nats: 0.0
    trust_base_above: 0.95
    latent: categorical
    conditioner: embedding_shift
    latent_dimensions: 4
    latent_hidden: 64
    router_components: 32
    start: labels
    axes: [errors]
    open_share: 0.0
    guided_share: 1.0
    guide_strength: 2.0
    most_repeats: 12
    assigned_share: 0.6
    hard_posterior: false
    lora_rank: 8
    lora_alpha: 16
    steps: 140
    batch_size: 8
    equal_groups: true
    samples_together: 1
    optimizer: muon
    learning_rate: 0.0008
    router_learning_rate: 0.001
    posterior_learning_rate: 0.003
    latent_learning_rate: 0.01
    snapshots: 0
  gaussian_warm_start:
    global_scale: true
    token_weights: uniform
    alpha: 0.0
    gamma: 0.25
    normalise_weights: base_loss
    beta: 0.01
    beta_ramp: 0.0
    effective_beta: 0.2
    free_nats: 0.0
    trust_base_above: 0.95
    latent: gaussian
    conditioner: embedding_shift
    latent_dimensions: 4
    latent_hidden: 64
    router_components: 32
    start: head
    axes: [errors]
    open_share: 0.0
    guided_share: 1.0
    guide_strength: 2.0
    most_repeats: 12
    assigned_share: 0.6
    hard_posterior: false
    lora_rank: 8
    lora_alpha: 16
    steps: 140
    batch_size: 8
    equal_groups: true
    samples_together: 1
    optimizer: muon
    learning_rate: 0.0008
    router_learning_rate: 0.001
    posterior_learning_rate: 0.003
    latent_learning_rate: 0.01
    snapshots: 0
generate: {split: test, draws: 16, repeats: 1, snapshot_draws: 1, scored_samples: 256,
  importance_draws: 16}
steering:
  rivals: true
  prompts: 200
  repeats: 2
  tuning_prompts: 12
  vector_depths: [0.5]
  vector_scales: [1.0, 2.0, 4.0, 8.0]
  temperatures: [1.3]
verifier: {answers: null, function: null, scores: null, held_out_only: false, passing_score: 0.5,
  seconds: 10.0, megabytes: 2048}
evaluate: {bootstrap: 1000, probes: false}
compute: {device: auto, precision: float32, trust_remote_code: false, tokens_per_pass: 1800,
  sampling_batch: 256, gradient_checkpointing: false, shards: 1, processes: 1, jobs_per_gpu: 1,
  checkpoint_seconds: 60.0}
tracking: {tensorboard: false, wandb_project: null}
