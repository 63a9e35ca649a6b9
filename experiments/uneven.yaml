# The warm start where strategies are far from equally frequent.
name: uneven
run: [warm_start]
seeds: [0, 1, 2]
benchmark:
  strategy_weights: {sum: [70, 20, 10], grid: [70, 20, 10], sort: [50, 20, 10, 10, 10]}
base: {steps: 1800}
train: {snapshots: 0}
generate: {snapshot_draws: 1}
variants:
  warm_start:
    conditioner: adapter_gates
    steps: 2400
    learning_rate: 2e-3
    most_repeats: 4
    trust_base_above: 0.99 # at 0.95, a rare strategy can pass for noise
