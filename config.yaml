# Every setting, with its default. `make run` runs exactly this.
#
# To change some, write only those in a file of your own, or give them on the command line:
#   snakemake --cores 2 --configfile experiments/smoke.yaml
#   snakemake --cores 2 --config name=longer 'train={steps: 2000}'
# Paths are relative to the folder that you run from.

name: default # results go to results/NAME/
out: null # or to this folder
seed: 0 # for the prompts, the base model and its samples
seeds: [0] # each variant is trained once with each of these
run: [warm_start, elbo, beta_elbo, global_scale, token, global_token, token_inverse] # variants
run_once: [] # more variants, trained with the first seed only
use_groups: true # false hides the prompts' groups from all but evaluation
labeller: null # FILE.py:FUNCTION, which names the strategies of a response to your own prompts
upgrade_to: null # the release of unbraid that may redo a run made by another

prompts:
  file: null # see docs/prompts.md; null takes the benchmark
  column: null # that holds the prompt; null takes the usual ones
  template: null # or how to join several, such as "{Body} {Question}"
  validation_share: 0.1 # of each group's prompts, and at least two
  test_share: 0.2
  most_held_out: 200 # the most validation prompts, and the most test prompts, in a group

responses: # that you already have, in place of prompts.file and of sampling
  file: null # or a folder; see docs/responses.md
  columns: [] # that hold them; none takes the usual one

benchmark:
  families: [sort, grid, sum] # of sum, sort, grid, solve, base, add, verify and find
  prompts_per_family: 2400 # over all splits; a family that has fewer gives them all
  sizes:
    sum: {numbers: 4, largest: 9}
    sort: {digits: 5}
    grid: {largest: 9, fewest_moves: 2, most_moves: 4} # moves in each direction
    solve: {largest: 9} # bounds a, b/a and x in ax+b=c
    base: {smallest: 16, largest: 255}
    add: {digits: 2}
    verify: {largest: 9} # as solve
    find: {largest: 9} # of eight different digits
  strategy_weights: {} # such as {sum: [7, 2, 1]}, in the order of docs/benchmark.md; else its own
  separators: [";"] # each trace joins its steps with one of these, at random: ; | & or ~
  buried: false # true puts a random opening and the problem before each trace, and varies a word

base:
  model: null # a Hugging Face name or a folder; null fits a small Llama on the benchmark
  revision: null # a hub model's branch, tag or commit
  fine_tune: false # true fits `model` on the benchmark; false takes it as it is
  layers: 4 # of the small Llama
  width: 64
  heads: 4
  steps: 2000 # of fitting or fine-tuning
  finishing_share: 0.16 # of those steps minimise the chance of a mistake, not the log loss
  batch_size: 64
  learning_rate: 6e-3 # for the small Llama, with Muon
  fine_tune_learning_rate: 1e-4 # for a pretrained model, with AdamW
  family_weights: {sort: 4, sum: 1.5} # relative shares of the traces; 1 where not given

sampler: auto # vllm, transformers, or auto: vllm on a CUDA machine

vllm:
  python: null # a Python that has vLLM; null builds an environment on first use
  requirements: null # for that environment; null takes envs/vllm.txt
  tensor_parallel: 1 # GPUs that one engine spans
  memory_share: 0.85 # of a GPU's free memory
  options: {} # more arguments for vllm.LLM

sample:
  per_prompt: 16 # always at temperature 1, with no truncation
  max_new_tokens: 64 # longer responses are kept as far as they got, and flagged
  prefill: null # text that every response continues, unless its prompt has a `prefill` of its own
  stop: [] # a response ends where one of these strings appears, which its text leaves out
  template: # the model's chat template
    apply: true # false gives it the prompts as plain text
    arguments: {} # such as {enable_thinking: false}
    date: "2025-01-01" # for a template that prints today's, which would change the prompts

assign: # the first assignment of samples to codes, made for each group without labels
  most_prompts: 2000 # training prompts whose samples are clustered
  most_codes: 12 # for each topic of prompts
  restarts: 4 # for each number of codes
  # Whether anything was found. docs/method.md has the whole search.
  fewest_prompts: 10 # with fewer training prompts, nothing is tried
  least_information: 0.15 # I(Z;Y|X) on held-out prompts, in nats; rare mistakes are worth less
  least_stability: 0.6 # the adjusted Rand index between searches on two halves of the prompts
  least_lead_over_null: 0.3 # a split must beat the null's stability by this,
  most_entropy_of_null: 0.6 # or have under this share of its H(Z|X,Y)
  halvings: 3 # stability is the mean over this many
  restarts_in_a_half: 4
  most_prompts_halved: 1000
  main_directions: 8 # of the hidden states, in the narrower views
  information_per_view: 0.1 # nats by which a narrower view must beat a wider one
  # How many codes, where responses repeat
  information_per_code: 0.025 # nats that one more must add
  held_out_share: 0.15 # of the prompts, on which that is measured
  least_stability_of_a_finer_split: 0.45 # the number is lowered until it reaches this
  # How many codes in free text: the most that are near the peak of stability, or each recur
  most_codes_in_free_text: 6
  stability_tolerance: 0.12 # below the peak
  least_jaccard: 0.7 # of each code, between the halves; a random cut scores 0.5 or less
  # Topics: prompts that no chain of near neighbours joins are searched apart
  topic_neighbours: 25
  fewest_prompts_in_a_topic: 50
  least_cosine_to_join: 0.7 # two topics' codes

# Names for the clusters that the preview shows, such as {default: {0: poem, 1: story, 2: drop}}.
# Clusters with one name are merged, and those called `drop` get no code.
codes: {}

discover: # the search for axes: several independent choices in each response. See docs/axes.md.
  in_a_run: false # true adds it to a run that trains; with nothing under `run`, it is all there is
  use_model: true # false leaves out the model's features, where there is a model
  rivals: false # with labels, true also scores four simpler methods on the axes
  most_responses: 32000 # of each group's training responses are searched; all are assigned
  most_axes: 6 # beneath the surface, and as many that the opening, length or wording explains
  fewest_prompts: 12 # with fewer training prompts that have two responses, nothing is tried
  most_candidates: 24 # two-way splits of the text
  least_share: 0.05 # of the responses, on each side of one
  least_strength: 0.4 # about how many other words must change with it,
  least_multiple_of_null: 2.5 # and at least this many times the best in shuffled words
  least_stability: 0.6 # the adjusted Rand index between searches on two halves of the prompts
  halvings: 2 # stability is the mean over this many
  most_overlap: 0.1 # splits that meet less than this share of chance are values of one axis
  most_dependence: 0.25 # the share of an axis's variance that may go with another axis
  explained_above: 0.85 # of the accuracy beyond chance: the opening, or the length, explains it
  longest_wording: 6 # words in a turn of phrase
  least_consequence: 2 # 3-grams that must change beyond such phrases; else it is wording
  embedding_model: sentence-transformers/all-MiniLM-L6-v2 # joins paraphrases; null for none
  least_cosine_of_paraphrases: 0.35

# Names for the axes that the report shows, such as {default: {0: approach, 2: drop}}. To name an
# axis's values too: {default: {0: {approach: [equation, direct]}}}.
axes: {}

# What all variants share. docs/method.md explains the symbols.
train:
  global_scale: false # divide the reconstruction term by c
  token_weights: uniform # uniform (1/T), surprisal, entropy, inverse (to surprisal) or sum (all 1)
  alpha: 0 # the share of uniform weights mixed into surprisal or inverse ones
  gamma: 0.25 # the power of the surprisal
  normalise_weights: base_loss # base_loss keeps the base model's mean loss; shares sums to 1
  beta: 0.01 # the weight of the KL term
  beta_ramp: 1 # the share of the run over which beta rises from 0
  effective_beta: null # replaces beta by whatever has this weight on the scale of the summed loss
  free_nats: 0 # a response's KL is not pushed below this
  trust_base_above: 1 # where the base model is surer than this, its distribution is the target
  latent: gaussian # gaussian_mixture, categorical (the codes that `assign` finds), or product
  conditioner: embedding_shift # or extra_position, layer_vectors or adapter_gates
  latent_dimensions: 4 # of a Gaussian z
  latent_hidden: 64 # the width of a hidden layer beside its linear projection; 0 for none
  router_components: 32 # of a Gaussian mixture
  start: random # or a first assignment, by the label-free head, kmeans, an axis, or the labels
  axes: [] # names or numbers, for `start: axis`; none takes the first, or a product all deep ones
  open_share: 0.15 # of a product's samples leave each axis open, as an exported adapter may
  guided_share: 0 # of a product's target is the base model's, tilted to the value; the rest, sampled
  guide_strength: 1 # the power of that tilt: more gives control, and costs fidelity
  most_repeats: 1 # a rare code's samples come up to this many times as often, to even the codes out
  assigned_share: 0.6 # of the steps follow that assignment; then the posterior takes over
  hard_posterior: false # a categorical posterior takes the best code outright
  lora_rank: 16
  lora_alpha: 32
  steps: 500
  batch_size: 30
  equal_groups: true # groups take turns, more with more codes; false draws them by their size
  samples_together: 1 # of one prompt in a step, where they share its pass
  optimizer: muon # for the adapters: muon or adamw. The rest always use AdamW.
  learning_rate: 3e-3 # the adapters
  router_learning_rate: 1e-4 # the router's head
  posterior_learning_rate: 3e-3 # the posterior's head
  latent_learning_rate: 3e-2 # the projection of z into the generator
  snapshots: 4 # weights kept at even intervals from step 0, for the training figure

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
  # Ours: one code for each of the axes found
  product:
    like: warm_start
    latent: product
    start: axis
    conditioner: adapter_gates
    token_weights: sum # a mean over tokens would favour short responses
    global_scale: false
  # Ours: the Gaussian latent from a random start, repaired
  mixture:
    like: global_scale
    latent: gaussian_mixture
    conditioner: adapter_gates
    trust_base_above: 0.95
    effective_beta: 0.15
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

generate: # counts are for each group
  split: test # use validation while you tune
  draws: 1024 # marginal samples, and pairs
  repeats: 1 # responses to each prompt under each code
  snapshot_draws: 128 # marginal samples from each snapshot
  scored_samples: 128 # base samples for kl, marginal_kl and posterior_alignment
  importance_draws: 16 # of z for each of those; more make marginal_kl a tighter bound

steering: # the trained generator beside other ways to get a strategy. See docs/steering.md.
  rivals: true # false leaves out openings, instructions and vectors, which take most of the time
  prompts: 200 # the most in a group
  repeats: 1 # responses to each of them, for each value of each axis
  tuning_prompts: 12 # of validation, on which each rival gets its best setting
  vector_depths: [0.3, 0.6] # the layers tried for a steering vector, as shares of the way up
  vector_scales: [1, 2, 4, 8] # and its multiples of the mean difference
  temperatures: [1.3] # rivals to spreading over strategies, where there is a verifier

verifier: # says which responses are right, for evaluation only. See docs/payoff.md. One of:
  answers: null # a column of short or numeric answers
  function: null # FILE.py:FUNCTION, which takes the prompt's row and a response
  scores: [] # columns of a table of responses
  held_out_only: false # true spares a slow verifier the training prompts
  passing_score: null # a response with this or more is right; null takes only 0 and 1 as flags
  environment: [] # variables that the function may see, beyond PATH and the like
  seconds: 10 # for one response; beyond this or the next, it is left out
  megabytes: 2048 # of real memory, for the function and all that it starts

evaluate:
  bootstrap: 1000 # resamples of the prompts behind each interval
  probes: true # with labels, ask where the frozen model holds the strategy

compute: # of these, only precision and shards make a finished job run again
  device: auto # auto takes CUDA when present; or cpu, or cuda
  precision: float32 # or bfloat16; auto takes that on a GPU or a CPU that has it
  trust_remote_code: false # true lets a model run code of its own
  tokens_per_pass: 1800 # larger batches are split, and their gradients added; lower to save memory
  sampling_batch: 1024 # responses sampled at once; lower to save memory
  gradient_checkpointing: false # true saves memory by a second pass; false, only if need be
  shards: 1 # jobs that share the sampling, and the scoring
  processes: 1 # that share each training job, with a GPU each
  jobs_per_gpu: 1 # at once, on one host
  checkpoint_seconds: 60 # between the checkpoints of a training job

tracking: # more places for training curves
  tensorboard: false # under curves/ in the results; needs `pip install tensorboard`
  wandb_project: null # needs `pip install wandb`
