# The short training of `pretrained`, on the small Llama and at that model's own rates.
name: pretrained_control
run: [global_scale, global_token]
seeds: [0, 1, 2]
prompts: {most_held_out: 48}
benchmark: {families: [sum, grid], prompts_per_family: 600}
base: {model: results/published/full/base}
sampler: transformers
sample: {per_prompt: 3, max_new_tokens: 48}
train: {steps: 160, batch_size: 16, snapshots: 0}
evaluate: {probes: false}
generate: {draws: 192, snapshot_draws: 1, scored_samples: 16, importance_draws: 8}
