# The warm start where each response also makes a meaningless choice, which shows at every step.
name: wording
run: [warm_start]
seeds: [0, 1, 2]
benchmark:
  separators: [";", "|"]
base: {steps: 2400}
train: {snapshots: 0}
generate: {snapshot_draws: 1}
variants:
  warm_start: {conditioner: adapter_gates, steps: 1200, learning_rate: 2e-3}
