# The one experiment that trains on the benchmark's own traces, which hold no mistakes, in place of
# the base model's samples. `python experiments/ablation.py traces` writes them.
name: ablation_traces
seeds: [0, 1, 2]
run: [global_scale.traces, global_token.traces]
responses: {file: results/traces.jsonl}
labeller: experiments/ablation.py:strategies
base: {model: results/published/full/base}
sampler: transformers
train: {steps: 300, snapshots: 0}
evaluate: {probes: false}
generate: {snapshot_draws: 1, scored_samples: 48, importance_draws: 8}
variants:
  global_scale.traces: {like: global_scale}
  global_token.traces: {like: global_token}
