# The warm start where strategies are far from equally frequent.
name: uneven
run: [warm_start]
benchmark:
  strategy_weights: {sum: [70, 20, 10], grid: [70, 20, 10], sort: [50, 20, 10, 10, 10]}
base: {steps: 1800}
train: {steps: 600}
